// The operator that a step net built by hand becomes.
#pragma once

#include <optional>
#include <vector>

#include "onnx/ops/op_context.h"
#include "rondel/builder.h"

namespace rondel::model {

struct SequenceLink {
  int offset = 0;
  std::optional<int> window;
  bool sets_length = false;
};

// The node's inputs are the initial states, each as [history, ...], then the sequences. Its
// attribute "body" takes those, then the timestep, and gives each state's new row, then what is
// collected.
struct LinkedNet {
  StepNetOptions options;
  std::vector<int> histories;
  std::vector<SequenceLink> sequences;

  // Throws Error if a link's view does not end inside its tensor.
  ir::Values operator()(ops::OpContext& op) const;
};

}  // namespace rondel::model
