#include "base/tensor_type.h"

#include "base/fail.h"

namespace rondel {

Index product(const Shape& shape, Index begin, Index end) noexcept {
  Index result = 1;
  for (Index axis = begin; axis < end; ++axis) result *= shape[axis];
  return result;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (Index axis = std::ssize(shape) - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  for (std::size_t i = 0; i < shorter.size(); ++i) {
    Index& extent = result[result.size() - shorter.size() + i];
    if (extent == 1) {
      extent = shorter[i];
    } else if (shorter[i] != 1 && shorter[i] != extent) {
      fail(ErrorCode::kInvalidInput, "expected shapes that broadcast together, got {} and {}",
           to_string(a), to_string(b));
    }
  }
  return result;
}

Shape broadcast_strides(const Shape& from, const Shape& to) {
  Shape strides = dense_strides(from);
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  return joined(Shape(to.size() - from.size(), 0), strides);
}

Shape with_extent(Shape shape, Index axis, Index extent) {
  shape[axis] = extent;
  return shape;
}

Shape with_axis(Shape shape, Index axis, Index extent) {
  shape.insert(shape.begin() + axis, extent);
  return shape;
}

Shape without_axis(Shape shape, Index axis) {
  shape.erase(shape.begin() + axis);
  return shape;
}

Shape joined(Shape head, const Shape& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

Index TensorType::elements() const noexcept { return product(shape); }

std::string to_string(const TensorType& type) {
  return fmt::format("{} {}", name_of(type.dtype), to_string(type.shape));
}

}  // namespace rondel
