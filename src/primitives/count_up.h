#pragma once

#include "primitives/builder.h"

namespace rondel::ops {

// Int64 of [count]: 0, 1, 2 and so on.
ValueId count_up(Builder& b, const Dim& count);

}  // namespace rondel::ops
