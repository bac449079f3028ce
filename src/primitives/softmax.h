#pragma once

#include "primitives/builder.h"

namespace rondel::ops {

// Of floats, over the axes from `first_axis` on.
ValueId softmax(Builder& b, ValueId x, Index first_axis, bool logarithm);

}  // namespace rondel::ops
