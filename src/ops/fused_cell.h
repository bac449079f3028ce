#pragma once

#include "ops/builder.h"
#include "ops/division.h"

namespace rondel::ops {

// Inputs: the projection, the states, the weights, and perhaps a bias and the division's selector.
struct FusedCell final : Primitive {
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;

  kernels::CellKind kind = kernels::CellKind::kLstm;
  int states = 0;
  bool has_bias = false;
  Division division;
};

// One of the vector cells; see kernels::CellKind for the operands and their layout. `weights` are
// [gates · units, units], and `bias`, which may be absent, is added to their product.
Values fused_cell(Builder& b, kernels::CellKind kind, ValueId projected, const Values& states,
                  ValueId weights, ValueId bias = kAbsent);

}  // namespace rondel::ops
