#pragma once

#include "primitives/builder.h"

namespace rondel::ops {

// For each element of x, the element of `values` at the place of that key. `keys` is a vector of
// x's kind: strings, floats or integers. If a key is there twice, the last one counts. A further
// value, after those for the keys, stands for any other element; without it such an element is an
// error when the plan runs. Strings in both tensors must last as long as the session's model.
ValueId look_up(Builder& b, ValueId x, const Tensor& keys, const Tensor& values);

}  // namespace rondel::ops
