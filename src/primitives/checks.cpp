#include "primitives/checks.h"

#include "primitives/movement.h"

namespace rondel::ops {

Index normal_axis(Index axis, Index rank) {
  if (axis < -rank || axis >= rank) {
    fail(ErrorCode::kInvalidInput, "expected an axis from {} to {}, got {}", -rank, rank - 1, axis);
  }
  return axis < 0 ? axis + rank : axis;
}

std::vector<bool> axis_set(const Shape& axes, Index rank) {
  std::vector<bool> listed(rank, false);
  for (const Index axis : axes) {
    if (listed[normal_axis(axis, rank)]) {
      fail(ErrorCode::kInvalidModel, "expected different axes, got {}", to_string(axes));
    }
    listed[normal_axis(axis, rank)] = true;
  }
  return listed;
}

void expect_dtype(const Builder& b, ValueId value, DType expected) {
  if (b.dtype(value) != expected) {
    fail(ErrorCode::kInvalidModel, "expected an operand of {}, got {}", name_of(expected),
         to_string(b.type(value)));
  }
}

ValueId only_element(Builder& b, ValueId x) {
  if (b.type(x).elements() != 1) {
    fail(ErrorCode::kInvalidInput, "expected one element, got {}", to_string(b.type(x)));
  }
  return reshape(b, x, {});
}

}  // namespace rondel::ops
