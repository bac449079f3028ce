#pragma once

#include <string_view>

#include "primitives/builder.h"

namespace rondel::ops {

// A tensor of shape `to`, in which x starts at `before` and the scalar `value` fills the rest.
ValueId pad_with_value(Builder& b, ValueId x, ValueId value, Dims before, Dims to);
// Pads one axis to `extent` with the tensor's own elements, in the mode "edge", "reflect" or
// "wrap".
ValueId pad_from_self(Builder& b, ValueId x, Index axis, const Dim& before, const Dim& extent,
                      std::string_view mode);

}  // namespace rondel::ops
