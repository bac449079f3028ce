// Functions of each element, on float32 or float64.
#pragma once

#include "primitives/builder.h"
#include "primitives/elementwise.h"
#include "primitives/plain.h"

namespace rondel::ops {

ValueId unary(Builder& b, const kernels::Unary& function, ValueId x);
// log(1 + e^x).
ValueId softplus(Builder& b, ValueId x);
ValueId logarithm(Builder& b, ValueId x);
ValueId round_to_even(Builder& b, ValueId x);

// Of any numeric type.
ValueId absolute(Builder& b, ValueId x);

ValueId negative(Builder& b, ValueId x);
// 1 / sqrt(x + epsilon).
ValueId inverse_root(Builder& b, ValueId x, float epsilon);

[[nodiscard]] inline bool holds_floats(const Builder& b, ValueId x) {
  return kind_of(b.dtype(x)) == 'f';
}

// F is a lambda that takes a float or a double.
template <class F>
ValueId map_floats(Builder& b, ValueId x, F /*function*/, GradientRule gradient) {
  const auto row = []<class T>(T) -> ScalarMap::Row { return scalar_row<F, T>; };
  return apply(b, visit_float(b.dtype(x), row), {x}, b.dtype(x), std::move(gradient));
}

}  // namespace rondel::ops
