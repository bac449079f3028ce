// Checks on the operands of an operation.
#pragma once

#include "base/fail.h"
#include "primitives/builder.h"

namespace rondel::ops {

// `axis` counted from the front. Throws Error unless it is from -rank to rank - 1.
[[nodiscard]] Index normal_axis(Index axis, Index rank);

// For each axis, whether it is listed. Throws Error for one out of range or listed twice.
[[nodiscard]] std::vector<bool> axis_set(const Shape& axes, Index rank);

void expect_dtype(const Builder& b, ValueId value, DType expected);

// As a scalar. Throws Error unless it has one element.
ValueId only_element(Builder& b, ValueId x);

}  // namespace rondel::ops
