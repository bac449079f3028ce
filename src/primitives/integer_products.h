// Products of 8-bit levels, whose sums are exact integers. The callers have checked the operands.
#pragma once

#include "primitives/quantisation.h"
#include "primitives/window.h"

namespace rondel::ops {

// (Σ (x - x.zero) · (weights - weights.zero) + offsets) · x.scale · weights.scale + biases. With no
// weights.scale it ends after the offsets, as int32. x has one scale and zero point, if any. Each
// other term is absent, or has one element, or has one for each of the weights' outputs.
struct IntegerProduct {
  Quantised x;
  Quantised weights;
  ValueId offsets = kAbsent;  // Int32.
  ValueId biases = kAbsent;

  [[nodiscard]] DType result_type() const noexcept {
    return weights.scale == kAbsent ? DType::kInt32 : DType::kFloat32;
  }
};

// On x of [..., depth] and weights of [depth, columns], or of [columns, depth] if transposed. If
// `gates` is set, the columns are that many gates, and come out as a cell takes them.
ValueId integer_matmul(Builder& b, const IntegerProduct& product, bool is_transposed = false,
                       Index gates = 0);

// On one or two axes, with constant weights of [filters, channels / groups, ...].
ValueId integer_convolution(Builder& b, const IntegerProduct& product, const Window& window,
                            Index groups, Dims result);

// An LSTM's step as fused_cell() takes it, but with weights of [units, 4 · units]. In each step all
// the rows of h are rounded together, as by DynamicQuantizeLinear.
Values integer_lstm_cell(Builder& b, ValueId projected, const Values& states,
                         const Quantised& weights);

}  // namespace rondel::ops
