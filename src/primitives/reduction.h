#pragma once

#include <vector>

#include "primitives/builder.h"

namespace rondel::ops {

// What a RowWise primitive computes, for a back end that has kernels of its own.
struct RowFunction {
  enum class Kind { kOther, kSum, kMean, kSoftmax, kLogSoftmax, kLayerNorm };
  Kind kind = Kind::kOther;
  float epsilon = 0;
};

// A primitive that treats its first input as rows, each made of the axes from `first_axis` on.
class RowWise : public Primitive {
 public:
  explicit RowWise(Index first_axis) : first_axis_(first_axis) {}

  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const final {
    return along_first_input(node, input, axis, axis < first_axis_);
  }

  [[nodiscard]] virtual RowFunction function() const { return {}; }
  [[nodiscard]] Index rows(const Signature& node) const {
    return product(node.in(0).shape, 0, first_axis_);
  }
  [[nodiscard]] Index columns(const Signature& node) const {
    return product(node.in(0).shape, first_axis_, node.in(0).rank());
  }

 protected:
  [[nodiscard]] Range row_axes(const Signature& node) const {
    return {first_axis_, node.in(0).rank()};
  }
  // For gradients, which see each tensor as a matrix of the node's rows.
  [[nodiscard]] ValueId as_rows(Backward& d, ValueId x) const;
  // A column.
  [[nodiscard]] static ValueId sum_of_rows(Builder& b, ValueId matrix, bool mean = false);

 private:
  Index first_axis_;
};

// The sum or mean over the marked axes, which are dropped.
ValueId reduce_sum(Builder& b, ValueId x, const std::vector<bool>& axes, bool mean = false);
ValueId reduce_max(Builder& b, ValueId x, const std::vector<bool>& axes);
ValueId reduce_min(Builder& b, ValueId x, const std::vector<bool>& axes);
ValueId reduce_product(Builder& b, ValueId x, const std::vector<bool>& axes);
// Of floats, unless p is 1.
ValueId lp_norm(Builder& b, ValueId x, const std::vector<bool>& axes, Index p);

[[nodiscard]] Dims with_ones(Dims shape, const std::vector<bool>& axes);

}  // namespace rondel::ops
