#pragma once

#include "primitives/builder.h"

namespace rondel::ops {

// Of float32, over the axes from `first_axis` on. The scale and the shift each hold one row.
ValueId layer_norm(Builder& b, ValueId x, Index first_axis, float epsilon, ValueId scale,
                   ValueId shift);

}  // namespace rondel::ops
