// Primitives that only move elements. They work on any element type.
#pragma once

#include <vector>

#include "primitives/builder.h"

namespace rondel::ops {

// A strided box of one input, copied to a strided box of the output. Offsets count elements.
struct Move {
  int input = 0;
  Shape extents{};
  Index from = 0;
  Shape from_strides{};
  Index to = 0;
  Shape to_strides{};
};

class Movement : public Primitive {
 public:
  // Done in order, so a later one may overwrite an earlier one. For the gradient to hold, those
  // that follow each other from one input may not.
  [[nodiscard]] virtual std::vector<Move> moves(const Signature& node) const = 0;

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const final;
  [[nodiscard]] std::optional<Index> view_offset(const Signature& node) const override;
  void differentiate(Backward& d) const override;
};

class Reshape final : public Movement {
 public:
  [[nodiscard]] std::vector<Move> moves(const Signature& node) const override;
  [[nodiscard]] std::optional<Index> view_offset(const Signature& /*node*/) const override {
    return 0;
  }
  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const override;
  void differentiate(Backward& d) const override;
};

class Expand final : public Movement {
 public:
  [[nodiscard]] std::vector<Move> moves(const Signature& node) const override;
  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const override {
    return along_broadcast(node, input, axis);
  }
  void differentiate(Backward& d) const override;
};

// A kernel that copies that many bytes.
[[nodiscard]] Kernel copy_kernel(Index bytes);

// The callers have checked the arguments, except where noted.
ValueId reshape(Builder& b, ValueId x, Dims shape);
ValueId transpose(Builder& b, ValueId x, Shape permutation);
// A transposition that takes one axis to another place.
ValueId move_axis(Builder& b, ValueId x, Index from, Index to);
ValueId slice(Builder& b, ValueId x, Dims starts, Shape steps, Dims extents);
ValueId slice(Builder& b, ValueId x, Index axis, Range range);
ValueId slice(Builder& b, ValueId x, Index axis, const Dim& begin, const Dim& end);
ValueId reverse(Builder& b, ValueId x, Index axis);
// The slice at `index` of the first axis, without that axis.
ValueId select(Builder& b, ValueId x, const Dim& index);
// Throws Error unless the types and other extents agree.
ValueId concat(Builder& b, Values parts, Index axis);
// Throws Error unless x broadcasts to exactly `shape`.
ValueId expand(Builder& b, ValueId x, Dims shape);
ValueId zeros(Builder& b, DType dtype, Dims shape);
// A movement that is fixed to these shapes, so it pins the inputs' lengths.
ValueId rearrange(Builder& b, Values inputs, std::vector<Move> moves, const Shape& shape);

}  // namespace rondel::ops
