#pragma once

#include "primitives/primitive.h"

namespace rondel::ops {

// Reduces some neighbouring axes where they lie, and drops them. It has no gradient.
struct AxisReduction final : Primitive {
  // The kind is kAdd, kMul, kMin or kMax. Only a sum of float32 can be a mean.
  AxisReduction(kernels::BinaryKind k, bool divides, Range reduced)
      : kind(k), is_mean(divides), axes(reduced) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;
  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const override;

  kernels::BinaryKind kind;
  bool is_mean;
  Range axes;
};

// A tensor as [outer, length, inner], where the length stands for `axes`. It has no data yet.
[[nodiscard]] kernels::Slabs slabs_of(const Shape& shape, Range axes);

// One of `parts` shares of the work. It adds where its results start to `first_result`.
[[nodiscard]] kernels::Slabs share_of_slabs(kernels::Slabs all, int part, int parts,
                                            Index& first_result) noexcept;

}  // namespace rondel::ops
