#pragma once

#include "ops/builder.h"
#include "ops/division.h"

namespace rondel::ops {

// Inputs: the projection, the states, the weights, perhaps a bias, and perhaps the mask or the
// division's selector.
struct FusedCell final : Primitive {
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;

  kernels::CellKind kind = kernels::CellKind::kLstm;
  int states = 0;
  bool has_bias = false;
  // The last input is a bool for each row. A row where it is false is skipped, and keeps its state.
  bool has_mask = false;
  Division division;
};

// One of the vector cells; see kernels::CellKind for the operands and their layout. `weights` are
// [gates · units, units], and `bias`, which may be absent, is added to their product. It takes its
// mask from the builder's origin; under a division it has none, and computes every row.
Values fused_cell(Builder& b, kernels::CellKind kind, ValueId projected, const Values& states,
                  ValueId weights, ValueId bias = kAbsent);

}  // namespace rondel::ops
