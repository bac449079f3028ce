// One step of an RNN, GRU or LSTM, as primitives.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "onnx/ops/op_context.h"

namespace rondel::ops {

enum class CellFamily { kRnn, kGru, kLstm };

[[nodiscard]] constexpr Index gates_of(CellFamily family) noexcept {
  if (family == CellFamily::kLstm) return 4;
  return family == CellFamily::kGru ? 3 : 1;
}

// One direction's weights, shaped as in ONNX without the direction axis.
struct CellWeights {
  ValueId input;
  ValueId recurrent;
  ValueId input_bias;
  ValueId recurrent_bias;
  ValueId peepholes;  // May be absent.
};

class Cell {
 public:
  // Reads the node's attributes for one direction. Throws Error for a bad activation.
  Cell(const OpContext& op, CellFamily family, Index units, Index direction, Index directions);

  // The states' width: the units, padded to whole vectors if a fused kernel computes the step.
  [[nodiscard]] Index state_width(const Builder& b) const noexcept;

  // Whether step() itself keeps the states of the rows that the builder's mask leaves out.
  [[nodiscard]] bool keeps_masked_rows(const Builder& b) const noexcept {
    return fused_ && (!b.origin.annotation || b.origin.annotation->scheme == Scheme::kNone);
  }

  // The next states (h, and for an LSTM c) from x of [batch, features] and the present ones.
  [[nodiscard]] Values step(Builder& b, ValueId x, const CellWeights& w,
                            const Values& states) const;
  // The same for DynamicQuantizeLSTM, whose x and weights are levels. In quantised_lstm.cpp.
  [[nodiscard]] Values quantised_step(Builder& b, ValueId x, const CellWeights& w,
                                      const Values& parameters, const Values& states) const;

 private:
  using Activation = std::function<ValueId(Builder&, ValueId)>;

  [[nodiscard]] Values fused_step(Builder& b, ValueId x, const CellWeights& w,
                                  const Values& states) const;
  [[nodiscard]] ValueId gru_step(Builder& b, ValueId x, const CellWeights& w, ValueId h) const;
  [[nodiscard]] Values lstm_step(Builder& b, ValueId sums, ValueId peepholes, ValueId c) const;
  [[nodiscard]] ValueId gate(Builder& b, ValueId all, Index axis, Range gates) const;
  [[nodiscard]] ValueId activate(Builder& b, int function, ValueId sum) const;

  CellFamily family_;
  Index units_;
  std::vector<Activation> activations_;
  std::optional<float> clip_;
  bool linear_before_reset_;
  bool input_forget_;
  bool fused_ = false;
};

}  // namespace rondel::ops
