// Primitives that address elements through a tensor of int64 indices, which they check.
#pragma once

#include "ops/builder.h"
#include "ops/elementwise.h"

namespace rondel::ops {

// On data of [outer, extent, inner], and indices into its middle axis.
struct Gather final : Primitive {
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;
  void differentiate(Backward& d) const override;
};

// ScatterND, on data, indices and updates. The updates are made in order.
struct Scatter final : Primitive {
  explicit Scatter(ScalarMap::Row row) : combine(row) {}
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;
  void differentiate(Backward& d) const override;

  ScalarMap::Row combine;  // Null to overwrite.
};

// As Gather does, with `axis` counted from the front.
ValueId gather(Builder& b, ValueId x, Index axis, ValueId indices);
// As GatherElements does, likewise.
ValueId gather_elements(Builder& b, ValueId x, Index axis, ValueId indices);

}  // namespace rondel::ops
