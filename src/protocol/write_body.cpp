#include <fmt/format.h>
#include <rapidjson/writer.h>

#include <cmath>
#include <iterator>

#include "protocol/http_body.h"

namespace rondel::protocol {
namespace {

// Lets RapidJSON write to a string.
struct StringSink {
  // NOLINTBEGIN(readability-identifier-naming): RapidJSON's names.
  using Ch = char;
  void Put(char c) const { text.push_back(c); }
  static void Flush() {}
  // NOLINTEND(readability-identifier-naming)

  std::string& text;
};

void append_string(std::string& json, std::string_view text) {
  StringSink sink{json};
  rapidjson::Writer<StringSink>(sink).String(text.empty() ? "" : text.data(), text.size());
}

template <class T>
void append_element(std::string& json, T element) {
  if constexpr (std::is_same_v<T, Half>) {
    append_element(json, static_cast<float>(element));
  } else if constexpr (std::is_same_v<T, bool>) {
    json += element ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    json += fmt::format_int(+element).c_str();
  } else if (std::isnan(element)) {
    json += "NaN";
  } else if (std::isinf(element)) {
    json += element > 0 ? "Infinity" : "-Infinity";
  } else if (element == 0) {
    json += std::signbit(element) ? "-0.0" : "0.0";
  } else {
    // As a double, so that a reader that goes by way of one gets the same bits.
    fmt::format_to(std::back_inserter(json), "{}", static_cast<double>(element));
  }
}

template <class Items, class Append>
void append_list(std::string& json, const Items& items, const Append& append) {
  json += '[';
  for (const auto& item : items) {
    append(json, item);
    json += ',';
  }
  if (json.back() == ',') json.pop_back();
  json += ']';
}

void append_tensor(std::string& json, const Outgoing& outgoing) {
  const Tensor& tensor = *outgoing.tensor;
  json += R"({"name":)";
  append_string(json, outgoing.name);
  json.append(R"(,"datatype":")").append(datatype_name(tensor.dtype())).append(R"(","shape":)");
  append_list(json, tensor.shape(), append_element<std::int64_t>);
  if (outgoing.is_binary) {
    json += R"(,"parameters":{"binary_data_size":)";
    append_element(json, tensor.bytes().size());
    json += "}}";
    return;
  }
  json += R"(,"data":)";
  with_element_type(tensor.dtype(), [&]<class T>(T /*zero*/) {
    append_list(json, tensor.values<T>(), append_element<T>);
  });
  json += '}';
}

// Ends JSON that lacks only the value of its list of tensors.
Body with_tensors(std::string json, std::span<const Outgoing> tensors) {
  append_list(json, tensors, append_tensor);
  json += '}';
  const std::size_t json_bytes = json.size();
  Body body{std::move(json), {}};
  for (const Outgoing& outgoing : tensors) {
    if (!outgoing.is_binary) continue;
    const std::span<const std::byte> bytes = outgoing.tensor->bytes();
    body.bytes += std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    body.json_length = std::to_string(json_bytes);
  }
  return body;
}

}  // namespace

std::string Body::header_line() const {
  return json_length.empty() ? "" : fmt::format("{}: {}\r\n", kJsonLengthHeader, json_length);
}

Body write_request(std::span<const Outgoing> inputs, std::span<const std::string> outputs) {
  std::string json = R"({"outputs":)";
  append_list(json, outputs, [](std::string& list, const std::string& name) {
    list += fmt::format(R"({{"name":{},"parameters":{{"binary_data":true}}}})", json_string(name));
  });
  return with_tensors(json + R"(,"inputs":)", inputs);
}

Body write_response(const InferResponse& response) {
  std::string json;
  json.reserve(256);
  json += R"({"model_name":)";
  append_string(json, response.model);
  json += R"(,"model_version":)";
  append_string(json, response.version);
  if (!response.id.empty()) {
    json += R"(,"id":)";
    append_string(json, response.id);
  }
  json += R"(,"outputs":)";
  return with_tensors(std::move(json), response.outputs);
}

std::string write_error(std::string_view message) {
  return fmt::format(R"({{"error":{}}})", json_string(message));
}

std::string json_string(std::string_view text) {
  std::string json;
  append_string(json, text);
  return json;
}

}  // namespace rondel::protocol
