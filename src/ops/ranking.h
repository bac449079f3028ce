#pragma once

#include "ops/builder.h"

namespace rondel::ops {

// Where along `axis`, which the result keeps with extent 1, the largest or least element first
// stands.
ValueId position_of_extreme(Builder& b, ValueId x, Index axis, bool largest);

}  // namespace rondel::ops
