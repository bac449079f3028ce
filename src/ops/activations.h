// Functions of each element, on float32 or float64.
#pragma once

#include "ops/builder.h"

namespace rondel::ops {

ValueId unary(Builder& b, const kernels::Unary& function, ValueId x);
// log(1 + e^x).
ValueId softplus(Builder& b, ValueId x);
ValueId logarithm(Builder& b, ValueId x);
ValueId round_to_even(Builder& b, ValueId x);

// Of any numeric type.
ValueId absolute(Builder& b, ValueId x);

}  // namespace rondel::ops
