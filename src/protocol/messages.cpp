#include "protocol/messages.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "protocol/refusal.h"
#include "rondel/error.h"

namespace rondel::protocol {
namespace {

// In the order of DType.
constexpr std::array<std::string_view, 12> kDatatypes{"FP32",   "FP64",   "INT8",  "INT16",
                                                      "INT32",  "INT64",  "UINT8", "UINT16",
                                                      "UINT32", "UINT64", "BOOL",  "FP16"};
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

}  // namespace

std::string_view datatype_name(DType dtype) noexcept {
  return kDatatypes[static_cast<std::size_t>(dtype)];
}

DType dtype_named(std::string_view datatype, std::string_view tensor) {
  const auto* found = std::ranges::find(kDatatypes, datatype);
  if (found != kDatatypes.end()) return static_cast<DType>(found - kDatatypes.begin());
  throw Refusal(Status::kBadRequest,
                "tensor {}: expected a datatype of BOOL, INT8 to INT64, UINT8 to UINT64 or FP16 to "
                "FP64, got {}",
                cite(tensor), cite(datatype));
}

Tensor tensor_from_bytes(std::string_view name, DType dtype, Shape shape, std::string_view bytes) {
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
  if (const std::size_t needed = checked_byte_size(name, dtype, shape) / size_of(dtype);
      needed != values) {
    throw Refusal(Status::kBadRequest, "tensor {}: expected {} values for shape {}, got {}",
                  cite(name), needed, to_string(shape), values);
  }
  return {dtype, std::move(shape)};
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
