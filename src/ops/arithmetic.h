// Operations on operands of one element type. Each throws Error unless their shapes broadcast.
#pragma once

#include "ops/builder.h"

namespace rondel::ops {

ValueId add(Builder& b, ValueId x, ValueId y);
ValueId subtract(Builder& b, ValueId x, ValueId y);
ValueId multiply(Builder& b, ValueId x, ValueId y);
ValueId divide(Builder& b, ValueId x, ValueId y);
ValueId minimum(Builder& b, ValueId x, ValueId y);
ValueId maximum(Builder& b, ValueId x, ValueId y);
ValueId less(Builder& b, ValueId x, ValueId y);
ValueId where(Builder& b, ValueId condition, ValueId yes, ValueId no);

}  // namespace rondel::ops
