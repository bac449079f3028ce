// Recognising an LSTM or a GRU in a lowered body, by what it computes: its gates may come in any
// order, from any number of products, and its updates may be written in any algebraic form.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"
#include "kernels/kernels.h"

namespace rondel::ops {

// The weights are as ONNX's LSTM, or its GRU with linear_before_reset, has them for one direction.
struct CellPattern {
  kernels::CellKind kind = kernels::CellKind::kLstm;
  int h = 0;  // Which of the states it is.
  std::vector<float> input_weights{};
  std::vector<float> recurrent_weights{};
  std::vector<float> input_bias{};
  std::vector<float> recurrent_bias{};  // Only a GRU has one.
};

// The body's inputs are one or two float32 states of [batch, units], and then x of [batch,
// features]. Its outputs are the next states, and any others must be the next h.
[[nodiscard]] std::optional<CellPattern> find_cell_pattern(const ir::Graph& body);

}  // namespace rondel::ops
