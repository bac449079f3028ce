#include <charconv>
#include <utility>

#include "protocol/http_body.h"
#include "protocol/json_document.h"
#include "protocol/refusal.h"

namespace rondel::protocol {
namespace {

using Json = JsonDocument::Value;

std::string_view text_of(const Json& string) {
  return {string.GetString(), string.GetStringLength()};
}

// Null if it is absent or null.
const Json* member_of(const Json& object, std::string_view name) {
  for (const auto& member : object.GetObject()) {
    if (text_of(member.name) == name) return member.value.IsNull() ? nullptr : &member.value;
  }
  return nullptr;
}

struct JsonKind {
  bool (Json::*test)() const;
  std::string_view name;
};
constexpr JsonKind kObject{&Json::IsObject, "an object"};
constexpr JsonKind kArray{&Json::IsArray, "an array"};
constexpr JsonKind kString{&Json::IsString, "a string"};
constexpr JsonKind kFlag{&Json::IsBool, "true or false"};
constexpr JsonKind kCount{&Json::IsUint64, "an integer from 0"};

const Json* optional_member(const Json& object, std::string_view name, const JsonKind& kind) {
  const Json* value = member_of(object, name);
  if (value == nullptr || (value->*kind.test)()) return value;
  throw Refusal(Status::kBadRequest, "expected '{}' to be {}", name, kind.name);
}

const Json& required_member(const Json& object, std::string_view name, const JsonKind& kind) {
  if (!object.IsObject())
    throw Refusal(Status::kBadRequest, "expected an object with the member '{}'", name);
  if (const Json* value = optional_member(object, name, kind)) return *value;
  throw Refusal(Status::kBadRequest, "the member '{}' is missing: expected {}", name, kind.name);
}

const Json* parameter_of(const Json& object, std::string_view name, const JsonKind& kind) {
  const Json* parameters = optional_member(object, "parameters", kObject);
  return parameters == nullptr ? nullptr : optional_member(*parameters, name, kind);
}

void flatten(const Json& array, std::vector<const Json*>& values) {
  for (const Json& item : array.GetArray())
    item.IsArray() ? flatten(item, values) : values.push_back(&item);
}

template <class T>
std::optional<T> element_from(const Json& value) {
  if constexpr (std::is_same_v<T, bool>) {
    if (value.IsBool()) return value.GetBool();
  } else if constexpr (std::is_integral_v<T>) {
    if (value.IsUint64() && std::in_range<T>(value.GetUint64())) return value.GetUint64();
    if (value.IsInt64() && std::in_range<T>(value.GetInt64())) return value.GetInt64();
  } else if (value.IsNumber()) {
    return static_cast<T>(value.GetDouble());
  }
  return std::nullopt;
}

Tensor tensor_from_json(std::string_view name, DType dtype, Shape shape, const Json& data) {
  std::vector<const Json*> values;
  flatten(data, values);
  if (dtype == DType::kString) {
    std::vector<std::string> strings;
    for (const Json* value : values) {
      if (!value->IsString()) {
        throw Refusal(Status::kBadRequest, "tensor {}: value {} is not a string", cite(name),
                      strings.size());
      }
      strings.emplace_back(text_of(*value));
    }
    return tensor_from_strings(name, std::move(shape), std::move(strings));
  }
  Tensor tensor = tensor_for_values(name, dtype, std::move(shape), values.size());
  with_element_type(dtype, [&]<class T>(T /*zero*/) {
    const std::span<T> elements = tensor.mutable_values<T>();
    for (std::size_t i = 0; i < values.size(); ++i) {
      const std::optional<T> element = element_from<T>(*values[i]);
      if (!element) {
        throw Refusal(Status::kBadRequest, "tensor {}: value {} is not one that {} can hold",
                      cite(name), i, datatype_name(dtype));
      }
      elements[i] = *element;
    }
  });
  return tensor;
}

// Takes its bytes, if it is binary, from the front of `binary`.
Tensor read_tensor(std::string_view name, const Json& entry, std::string_view& binary) {
  const DType dtype = dtype_named(text_of(required_member(entry, "datatype", kString)), name);
  const auto extents = required_member(entry, "shape", kArray).GetArray();
  Shape shape;
  shape.reserve(extents.Size());
  for (const Json& extent : extents) {
    if (!extent.IsInt64())
      throw Refusal(Status::kBadRequest, "tensor {}: expected a shape of integers", cite(name));
    shape.push_back(extent.GetInt64());
  }
  const Json* data = optional_member(entry, "data", kArray);
  const Json* size = parameter_of(entry, "binary_data_size", kCount);
  if ((data == nullptr) == (size == nullptr)) {
    throw Refusal(Status::kBadRequest,
                  "tensor {}: expected either 'data' or the parameter 'binary_data_size'",
                  cite(name));
  }
  if (data != nullptr) return tensor_from_json(name, dtype, std::move(shape), *data);
  if (size->GetUint64() > binary.size()) {
    throw Refusal(Status::kBadRequest,
                  "tensor {}: its binary_data_size is {}, but {} bytes are left after the JSON",
                  cite(name), size->GetUint64(), binary.size());
  }
  const std::string_view bytes = binary.substr(0, size->GetUint64());
  binary.remove_prefix(bytes.size());
  return tensor_from_bytes(name, dtype, std::move(shape), bytes);
}

NamedTensors read_tensors(const Json& root, std::string_view list, std::string_view binary) {
  NamedTensors tensors;
  for (const Json& entry : required_member(root, list, kArray).GetArray()) {
    const std::string_view name = text_of(required_member(entry, "name", kString));
    add_tensor(tensors, name, read_tensor(name, entry, binary));
  }
  if (!binary.empty())
    throw Refusal(Status::kBadRequest, "{} bytes after the JSON are no tensor's", binary.size());
  return tensors;
}

std::size_t json_bytes_of(std::string_view body, std::string_view json_length) {
  if (json_length.empty()) return body.size();
  std::size_t bytes = 0;
  const char* last = json_length.data() + json_length.size();
  if (const auto [end, error] = std::from_chars(json_length.data(), last, bytes);
      error != std::errc{} || end != last || bytes > body.size()) {
    throw Refusal(Status::kBadRequest, "expected an {} of at most the body's {} bytes, got {}",
                  kJsonLengthHeader, body.size(), cite(json_length));
  }
  return bytes;
}

Parameter parameter_from(const Json& value) {
  if (value.IsBool()) return value.GetBool();
  if (value.IsUint64()) return value.GetUint64();
  if (value.IsString()) return text_of(value);
  return {};
}

}  // namespace

InferRequest read_request(std::string_view body, std::string_view json_length) {
  const std::size_t json_bytes = json_bytes_of(body, json_length);
  InferRequest request;
  if (json_bytes == 0 && !json_length.empty()) {
    request.bare_input = body;
    request.binary_by_default = true;
    return request;
  }
  const JsonDocument document(body.substr(0, json_bytes));
  const Json& root = document.root();
  if (const Json* id = optional_member(root, "id", kString)) request.id = text_of(*id);
  if (const Json* parameters = optional_member(root, "parameters", kObject)) {
    for (const auto& member : parameters->GetObject())
      request.set_parameter(text_of(member.name), parameter_from(member.value));
  }
  request.inputs = read_tensors(root, "inputs", body.substr(json_bytes));
  if (const Json* outputs = optional_member(root, "outputs", kArray)) {
    for (const Json& entry : outputs->GetArray()) {
      const std::string_view name = text_of(required_member(entry, "name", kString));
      for (const char* extension : {"classification", "shared_memory_byte_size"}) {
        if (const Json* count = parameter_of(entry, extension, kCount);
            count != nullptr && count->GetUint64() > 0) {
          throw unsupported_output(name);
        }
      }
      const Json* binary = parameter_of(entry, "binary_data", kFlag);
      request.outputs.push_back(
          {std::string(name), binary != nullptr ? binary->GetBool() : request.binary_by_default});
    }
  }
  return request;
}

NamedTensors read_response(std::string_view body, std::string_view json_length) {
  const std::size_t json_bytes = json_bytes_of(body, json_length);
  const JsonDocument document(body.substr(0, json_bytes));
  return read_tensors(document.root(), "outputs", body.substr(json_bytes));
}

RepositoryRequest read_repository_request(std::string_view body) {
  if (body.empty()) return {};
  const JsonDocument document(body);
  const Json* ready = optional_member(document.root(), "ready", kFlag);
  const Json* parameters = optional_member(document.root(), "parameters", kObject);
  return {ready != nullptr && ready->GetBool(),
          parameters != nullptr && !parameters->ObjectEmpty()};
}

std::string read_error(std::string_view body) {
  try {
    return cite(text_of(required_member(JsonDocument(body).root(), "error", kString)));
  } catch (const Refusal&) {
    return cite(body);
  }
}

}  // namespace rondel::protocol
