#include <fmt/format.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/stringbuffer.h>

#include <algorithm>

#include "protocol/http_body.h"
#include "protocol/json_writer.h"
#include "protocol/refusal.h"

namespace rondel::protocol {
namespace {

bool is_utf8(std::string_view text) {
  rapidjson::MemoryStream bytes(text.data(), text.size());
  rapidjson::StringBuffer copy;
  while (bytes.Tell() < text.size()) {
    if (!rapidjson::UTF8<>::Validate(bytes, copy)) return false;
  }
  return true;
}

void write_tensor(JsonWriter& json, const Outgoing& outgoing) {
  const Tensor& tensor = *outgoing.tensor;
  json.member("name", outgoing.name).member("datatype", datatype_name(tensor.dtype()));
  json.key("shape").values(tensor.shape());
  if (outgoing.is_binary) {
    json.key("parameters").object([&] { json.member("binary_data_size", wire_size(tensor)); });
    return;
  }
  if (tensor.dtype() == DType::kString) {
    const std::vector<std::string_view> strings = tensor.strings();
    if (!std::ranges::all_of(strings, is_utf8)) {
      throw Refusal(Status::kBadRequest, "output {} is not UTF-8, so ask for it as binary data",
                    cite(outgoing.name));
    }
    return json.key("data").values(strings);
  }
  with_element_type(tensor.dtype(), [&]<class T>(T /*zero*/) {
    using Written = std::conditional_t<std::is_same_v<T, Half>, float, T>;
    json.key("data").array(tensor.values<T>(),
                           [&](T element) { json.value(static_cast<Written>(element)); });
  });
}

// An object of the given members and a list of the tensors, and then the bytes of the binary ones.
template <class WriteMembers>
Body body_with(std::string_view list, std::span<const Outgoing> tensors,
               const WriteMembers& write_members) {
  Body body;
  body.bytes.reserve(256);
  JsonWriter json(body.bytes);
  json.object([&] {
    write_members(json);
    json.key(list).objects(tensors, [&](const Outgoing& tensor) { write_tensor(json, tensor); });
  });
  const std::size_t json_bytes = body.bytes.size();
  for (const Outgoing& outgoing : tensors) {
    if (!outgoing.is_binary) continue;
    std::string storage;
    body.bytes += wire_bytes(*outgoing.tensor, storage);
    body.json_length = std::to_string(json_bytes);
  }
  return body;
}

}  // namespace

std::string Body::header_line() const {
  return json_length.empty() ? "" : fmt::format("{}: {}\r\n", kJsonLengthHeader, json_length);
}

Body write_request(std::span<const Outgoing> inputs, std::span<const std::string> outputs) {
  return body_with("inputs", inputs, [&](JsonWriter& json) {
    json.key("outputs").objects(outputs, [&](const std::string& name) {
      json.member("name", name).key("parameters").object([&] { json.member("binary_data", true); });
    });
  });
}

Body write_response(const InferResponse& response) {
  return body_with("outputs", response.outputs, [&](JsonWriter& json) {
    json.member("model_name", response.model).member("model_version", response.version);
    if (!response.id.empty()) json.member("id", response.id);
  });
}

std::string write_error(std::string_view message) {
  std::string text;
  JsonWriter json(text);
  json.object([&] { json.member("error", message); });
  return text;
}

}  // namespace rondel::protocol
