// Primitives that address elements through a tensor of int64 indices, which they check.
#pragma once

#include "primitives/builder.h"
#include "primitives/elementwise.h"

namespace rondel::ops {

// From data of [outer, extent, inner] and indices into its middle axis: [outer, indices..., inner].
struct Gather final : Primitive {
  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const override;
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

// Entries [first, first + count) of a list hold start, start + stride and so on.
struct Progression {
  Index first;
  Index count;
  Index start;
  Index stride;
};

// The list as a few regular runs. Empty if it is so irregular that looking each entry up is faster.
[[nodiscard]] std::vector<Progression> progressions_in(const Shape& list);
// Which slice of `shape`'s first `depth` axes a tuple of indices names.
[[nodiscard]] Index slice_at(const Index* tuple, const Shape& shape, Index depth);
// The flat positions in x that GatherElements and ScatterElements address.
ValueId element_positions(Builder& b, ValueId x, Index axis, ValueId indices);

}  // namespace rondel::ops
