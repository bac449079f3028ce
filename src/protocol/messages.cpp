#include "protocol/messages.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <utility>

#include "protocol/refusal.h"
#include "rondel/error.h"

namespace rondel::protocol {
namespace {

// In the order of DType.
constexpr std::array<std::string_view, 13> kDatatypes{
    "FP32",   "FP64",   "INT8",   "INT16", "INT32", "INT64", "UINT8",
    "UINT16", "UINT32", "UINT64", "BOOL",  "FP16",  "BYTES"};
using StringLength = std::uint32_t;
constexpr std::size_t kMaxSequenceIdBytes = 256;
constexpr std::uint64_t kLongestTimeoutMicroseconds = 1'000'000'000'000;

template <class T>
T parameter_as(std::string_view name, const Parameter& value, std::string_view expected) {
  if (const T* typed = std::get_if<T>(&value)) return *typed;
  throw Refusal(Status::kBadRequest, "expected the parameter {} to be {}", cite(name), expected);
}

std::size_t checked_byte_size(std::string_view name, DType dtype, const Shape& shape) {
  try {
    return byte_size(dtype, shape);
  } catch (const Error& error) {
    throw Refusal(Status::kBadRequest, "tensor {}: {}", cite(name), error.what());
  }
}

void check_value_count(std::string_view name, DType dtype, const Shape& shape, std::size_t values) {
  if (const std::size_t needed = checked_byte_size(name, dtype, shape) / size_of(dtype);
      needed != values) {
    throw Refusal(Status::kBadRequest, "tensor {}: expected {} values for shape {}, got {}",
                  cite(name), needed, to_string(shape), values);
  }
}

std::vector<std::string> strings_in(std::string_view name, std::string_view bytes) {
  std::vector<std::string> strings;
  while (!bytes.empty()) {
    StringLength length = 0;
    if (bytes.size() >= sizeof length) std::memcpy(&length, bytes.data(), sizeof length);
    if (bytes.size() < sizeof length + length) {
      throw Refusal(Status::kBadRequest, "tensor {}: its string {} is cut off", cite(name),
                    strings.size());
    }
    strings.emplace_back(bytes.substr(sizeof length, length));
    bytes.remove_prefix(sizeof length + length);
  }
  return strings;
}

}  // namespace

std::string_view datatype_name(DType dtype) noexcept {
  const auto index = static_cast<std::size_t>(dtype);
  return index < kDatatypes.size() ? kDatatypes[index] : name_of(dtype);
}

DType dtype_named(std::string_view datatype, std::string_view tensor) {
  const auto* found = std::ranges::find(kDatatypes, datatype);
  if (found != kDatatypes.end()) return static_cast<DType>(found - kDatatypes.begin());
  throw Refusal(
      Status::kBadRequest,
      "tensor {}: expected a datatype of BOOL, BYTES, INT8 to INT64, UINT8 to UINT64 or FP16 to "
      "FP64, got {}",
      cite(tensor), cite(datatype));
}

Tensor tensor_from_bytes(std::string_view name, DType dtype, Shape shape, std::string_view bytes) {
  if (dtype == DType::kString)
    return tensor_from_strings(name, std::move(shape), strings_in(name, bytes));
  if (const std::size_t needed = checked_byte_size(name, dtype, shape); needed != bytes.size()) {
    throw Refusal(Status::kBadRequest, "tensor {}: expected {} bytes for {} {}, got {}", cite(name),
                  needed, datatype_name(dtype), to_string(shape), bytes.size());
  }
  if (dtype == DType::kBool && std::ranges::any_of(bytes, [](unsigned char c) { return c > 1; }))
    throw Refusal(Status::kBadRequest, "tensor {}: expected each BOOL to be 0 or 1", cite(name));
  return Tensor::copy_bytes(dtype, std::move(shape), std::as_bytes(std::span(bytes)));
}

Tensor tensor_from_bare_bytes(std::string_view name, DType dtype, Shape shape,
                              std::string_view bytes) {
  if (dtype == DType::kString) {
    std::ranges::replace(shape, -1, 1);
    return tensor_from_text(name, dtype, std::move(shape), bytes);
  }
  if (std::ranges::count(shape, -1) > 1) {
    throw Refusal(Status::kBadRequest,
                  "tensor {}: bare bytes cannot settle more than one free extent of the shape {}",
                  cite(name), to_string(shape));
  }
  if (const auto free = std::ranges::find(shape, -1); free != shape.end()) {
    *free = 1;
    const std::size_t step = std::max<std::size_t>(checked_byte_size(name, dtype, shape), 1);
    *free = static_cast<std::int64_t>((bytes.size() + step - 1) / step);
  }
  return tensor_from_bytes(name, dtype, std::move(shape), bytes);
}

Tensor tensor_from_text(std::string_view name, DType dtype, Shape shape, std::string_view text) {
  if (dtype == DType::kString)
    return tensor_from_strings(name, std::move(shape), {std::string(text)});
  Tensor tensor = tensor_for_values(name, dtype, std::move(shape), 1);
  bool fits = false;
  with_element_type(dtype, [&]<class T>(T /*zero*/) {
    T& element = tensor.mutable_values<T>()[0];
    if constexpr (std::is_same_v<T, bool>) {
      element = text == "true";
      fits = element || text == "false";
    } else {
      std::conditional_t<std::is_same_v<T, Half>, double, T> value{};
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
      element = static_cast<T>(value);
      fits = error == std::errc{} && end == text.data() + text.size();
    }
  });
  if (fits) return tensor;
  throw Refusal(Status::kBadRequest, "tensor {}: {} is not a value that {} can hold", cite(name),
                cite(text), datatype_name(dtype));
}

Tensor tensor_for_values(std::string_view name, DType dtype, Shape shape, std::size_t values) {
  check_value_count(name, dtype, shape, values);
  return {dtype, std::move(shape)};
}

Tensor tensor_from_strings(std::string_view name, Shape shape, std::vector<std::string> strings) {
  check_value_count(name, DType::kString, shape, strings.size());
  return Tensor::of_strings(std::move(shape), std::move(strings));
}

std::string_view wire_bytes(const Tensor& tensor, std::string& storage) {
  if (tensor.dtype() != DType::kString)
    return {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()};
  storage.clear();
  for (const std::string_view text : tensor.strings()) {
    const auto length = static_cast<StringLength>(text.size());
    storage.append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
  }
  return storage;
}

std::size_t wire_size(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString) return tensor.bytes().size();
  std::size_t bytes = 0;
  for (const std::string_view text : tensor.strings()) bytes += sizeof(StringLength) + text.size();
  return bytes;
}

void add_tensor(NamedTensors& tensors, std::string_view name, Tensor tensor) {
  if (!tensors.emplace(name, std::move(tensor)).second)
    throw Refusal(Status::kBadRequest, "tensor {} is given twice", cite(name));
}

void InferRequest::set_parameter(std::string_view name, const Parameter& value) {
  const auto flag = [&] { return parameter_as<bool>(name, value, "true or false"); };
  const auto count = [&] { return parameter_as<std::uint64_t>(name, value, "an integer from 0"); };
  if (name == "sequence_id") {
    if (const auto* number = std::get_if<std::uint64_t>(&value)) {
      sequence = *number == 0 ? "" : std::to_string(*number);
    } else {
      sequence = parameter_as<std::string_view>(name, value, "an integer from 0, or a string");
    }
    if (sequence.size() > kMaxSequenceIdBytes) {
      throw Refusal(Status::kBadRequest, "expected a sequence_id of at most {} bytes, got {}",
                    kMaxSequenceIdBytes, sequence.size());
    }
  } else if (name == "sequence_start") {
    starts = flag();
  } else if (name == "sequence_end") {
    ends = flag();
  } else if (name == "binary_data_output") {
    binary_by_default = flag();
  } else if (name == "chunk_number") {
    chunk = count();
  } else if (name == "timeout" && count() > 0) {
    timeout = std::chrono::microseconds(std::min(count(), kLongestTimeoutMicroseconds));
  }
}

}  // namespace rondel::protocol
