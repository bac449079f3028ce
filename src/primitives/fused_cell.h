#pragma once

#include "primitives/builder.h"
#include "primitives/division.h"

namespace rondel::ops {

// Inputs: the projection, the states, the weights, perhaps a bias, and perhaps the mask or the
// division's selector.
struct FusedCell final : Primitive {
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;
  [[nodiscard]] std::vector<Packing> packings(const Signature& node,
                                              const Target& target) const override;
  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const override;
  [[nodiscard]] bool is_sequential() const override { return true; }
  void differentiate(Backward& d) const override;  // In cell_gradient.cpp.

  [[nodiscard]] int next_states() const noexcept {
    return kind == kernels::CellKind::kLstm || kind == kernels::CellKind::kGruReset ? 2 : 1;
  }

  kernels::CellKind kind = kernels::CellKind::kLstm;
  int states = 0;
  bool has_bias = false;
  // The last input is a bool for each row. A row where it is false is skipped, and keeps its state.
  bool has_mask = false;
  Division division;
  bool gives_slopes = false;  // As one more output, for its gradient.
};

// How threads share the steps of a cell that no annotation divides, forwards or backwards.
struct CellSharing {
  static constexpr Index kShardUnits = 32;  // Whole panels and cache lines, on every target.
  static constexpr Index kShardRows = 12;   // Enough for arithmetic to hide reading the weights.

  [[nodiscard]] Index max_parts() const noexcept {
    return std::max(width / kShardUnits, rows / kShardRows);
  }
  // How many pieces that many threads cut the units into.
  [[nodiscard]] int pieces_of(int threads) const noexcept;
  [[nodiscard]] Division choose(int threads, Index steps) const noexcept;

  Index rows = 0;
  Index width = 0;
  double step_ns = 0;
  bool rounds_the_state = false;  // As an 8-bit product does, in every piece.
};

// One of the vector cells; see kernels::CellKind for the operands and their layout. `weights` are
// [gates · units, units], and `bias`, which may be absent, is added to their product. It takes its
// mask from the builder's origin; under a division it has none, and computes every row.
Values fused_cell(Builder& b, kernels::CellKind kind, ValueId projected, const Values& states,
                  ValueId weights, ValueId bias = kAbsent);

}  // namespace rondel::ops
