#pragma once

#include "ops/builder.h"

namespace rondel::ops {

// One of the vector cells; see kernels::CellKind for the operands and their layout. `weights` are
// [gates · units, units], and `bias`, which may be absent, is added to their product.
Values fused_cell(Builder& b, kernels::CellKind kind, ValueId projected, const Values& states,
                  ValueId weights, ValueId bias = kAbsent);

}  // namespace rondel::ops
