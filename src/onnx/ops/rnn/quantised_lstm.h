// What DynamicQuantizeLSTM has beyond LSTM.
#pragma once

#include "onnx/ops/op_context.h"

namespace rondel::ops {

// X is rounded to 256 levels as a whole, as ONNX Runtime rounds it, and h in each step.
struct QuantisedLstm {
  // Checks W and R, which are levels of [directions, depth, 4 · units], and rounds X.
  QuantisedLstm(const OpContext& op, Index directions, Index units);

  // What Cell::quantised_step() takes: the scale and the zero point of X, of W and of R.
  [[nodiscard]] Values parameters(Builder& b, Index direction) const;

  ValueId x_levels = kAbsent;
  Values x_parameters;
  Values weight_parameters;  // With the direction on their first axis.
};

}  // namespace rondel::ops
