#pragma once

#include "kernels/pack.h"
#include "primitives/builder.h"
#include "primitives/division.h"

namespace rondel::ops {

// activation(a · b + bias), with a of [..., rows, depth] and b of [..., depth, columns]. The third
// input, if there is one, is a bias of [columns]. Against a single b, all rows and steps are one
// product.
struct MatMul final : ActivatedPrimitive {
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;
  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const override;
  [[nodiscard]] std::shared_ptr<ActivatedPrimitive> clone() const override {
    return std::make_shared<MatMul>(*this);
  }
  [[nodiscard]] std::vector<Packing> packings(const Signature& node,
                                              const Target& target) const override;
  // For one with no mask, division or activation, which lowering for gradients does not give.
  void differentiate(Backward& d) const override;

  [[nodiscard]] kernels::WeightLayout layout(const Signature& node, Index lanes) const;

  bool has_bias = false;
  // The last input is a bool for each row of `a`. Rows where it is false are skipped, and their
  // outputs unspecified. Not with a division or an activation.
  bool has_mask = false;
  // The columns are a convolution's filters. One that rejects a loud band of a signal would give
  // back the rounding of that band, so they are never narrowed to int8.
  bool has_filters = false;

  Division division;
  bool b_is_transposed = false;  // It is [..., columns, depth].
  Index gates = 0;  // If set, the columns are that many gates, and come out as a cell takes them.
  Index gates_in_depth = 0;  // Likewise for the columns of `a`, as a cell's gradient gives them.
};

// The GradientRule of a product of two stacks of matrices, of any float type.
void differentiate_product(Backward& d, bool y_is_transposed);

// NumPy's matmul. Throws Error unless the shapes fit.
ValueId matmul(Builder& b, ValueId x, ValueId y, bool y_is_transposed = false);

// x · weightsᵀ + bias, with weights of [columns, depth]. For float32 the bias may be absent. It
// takes its mask from the builder's origin.
ValueId linear(Builder& b, ValueId x, ValueId weights, ValueId bias, Index gates = 0);
// The same for a convolution's windows and filters, in float32.
ValueId filter_windows(Builder& b, ValueId windows, ValueId filters, ValueId bias);

// How a cell's weights of [gates · units, depth] are packed.
[[nodiscard]] kernels::WeightLayout gate_layout(const Shape& weights, Index gates, Index lanes);

}  // namespace rondel::ops
