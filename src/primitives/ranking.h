#pragma once

#include "primitives/builder.h"

namespace rondel::ops {

// Where along `axis`, which the result keeps with extent 1, the largest or least element first
// stands.
ValueId position_of_extreme(Builder& b, ValueId x, Index axis, bool largest);

// The positions of the `count` largest or least elements along `axis`, the best first.
ValueId best_positions(Builder& b, ValueId x, Index axis, const Dim& count, bool largest);

}  // namespace rondel::ops
