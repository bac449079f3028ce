// Arithmetic on shapes, and dispatch on element types.
#pragma once

#include <string>

#include "base/integers.h"
#include "rondel/tensor.h"
#include "rondel/tensor_info.h"

namespace rondel {

// The product of shape[begin, end).
[[nodiscard]] Index product(const Shape& shape, Index begin, Index end) noexcept;
[[nodiscard]] inline Index product(const Shape& shape) noexcept {
  return product(shape, 0, std::ssize(shape));
}

// C-order strides, in elements.
[[nodiscard]] Shape dense_strides(const Shape& shape);

// NumPy's broadcasting. Throws Error if the shapes do not fit.
[[nodiscard]] Shape broadcast_shapes(const Shape& a, const Shape& b);
// The strides with which a dense tensor of shape `from` is read as one of shape `to`.
[[nodiscard]] Shape broadcast_strides(const Shape& from, const Shape& to);

[[nodiscard]] Shape with_extent(Shape shape, Index axis, Index extent);
[[nodiscard]] Shape with_axis(Shape shape, Index axis, Index extent);
[[nodiscard]] Shape without_axis(Shape shape, Index axis);
[[nodiscard]] Shape joined(Shape head, const Shape& tail);

// Calls `visitor` with a zero of the C++ type that stores `dtype`. Bools are stored as bytes,
// since a user's byte other than 0 or 1 must not be read as a C++ bool. Float16 is its bits:
// lowering widens it before any arithmetic.
template <class Visitor>
auto visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::kFloat32:
      return visitor(float{});
    case DType::kFloat64:
      return visitor(double{});
    case DType::kInt8:
      return visitor(std::int8_t{});
    case DType::kInt16:
      return visitor(std::int16_t{});
    case DType::kInt32:
      return visitor(std::int32_t{});
    case DType::kInt64:
      return visitor(std::int64_t{});
    case DType::kFloat16:
    case DType::kUint16:
      return visitor(std::uint16_t{});
    case DType::kUint32:
      return visitor(std::uint32_t{});
    case DType::kString:
    case DType::kUint64:
      return visitor(std::uint64_t{});
    case DType::kUint8:
    case DType::kBool:
    case DType::kSequence:
      break;
  }
  return visitor(std::uint8_t{});
}

// Calls `visitor` with an unsigned integer of that size, for code that only moves elements.
template <class Visitor>
auto visit_element_size(Index bytes, Visitor&& visitor) {
  if (bytes == 8) return visitor(std::uint64_t{});
  if (bytes == 4) return visitor(std::uint32_t{});
  if (bytes == 2) return visitor(std::uint16_t{});
  return visitor(std::uint8_t{});
}

}  // namespace rondel
