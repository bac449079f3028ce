#pragma once

#include "ops/builder.h"

namespace rondel::ops {

// log(1 + e^x), on float32.
ValueId softplus(Builder& b, ValueId x);

}  // namespace rondel::ops
