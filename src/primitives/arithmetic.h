// Operations on operands of one element type. Each throws Error unless their shapes broadcast.
#pragma once

#include "primitives/builder.h"
#include "primitives/elementwise.h"

namespace rondel::ops {

ValueId add(Builder& b, ValueId x, ValueId y);
ValueId subtract(Builder& b, ValueId x, ValueId y);
ValueId multiply(Builder& b, ValueId x, ValueId y);
ValueId divide(Builder& b, ValueId x, ValueId y);
ValueId minimum(Builder& b, ValueId x, ValueId y);
ValueId maximum(Builder& b, ValueId x, ValueId y);
ValueId less(Builder& b, ValueId x, ValueId y);
ValueId less_or_equal(Builder& b, ValueId x, ValueId y);
ValueId equal(Builder& b, ValueId x, ValueId y);
// With the sign of y.
ValueId remainder(Builder& b, ValueId x, ValueId y);
// With the sign of x.
ValueId truncated_remainder(Builder& b, ValueId x, ValueId y);
// Of float32: x where it is positive, and otherwise x times the slope.
ValueId prelu(Builder& b, ValueId x, ValueId slope);
// The exponent may be of another type.
ValueId power(Builder& b, ValueId x, ValueId exponent);
ValueId where(Builder& b, ValueId condition, ValueId yes, ValueId no);

// The row that adds or multiplies two operands of that type, or takes the lesser or the greater.
[[nodiscard]] ScalarMap::Row combining_row(kernels::BinaryKind kind, DType dtype);
// Likewise for less(), and for the conjunction of two bools.
[[nodiscard]] ScalarMap::Row less_row(DType dtype);
[[nodiscard]] ScalarMap::Row conjunction_row();

}  // namespace rondel::ops
