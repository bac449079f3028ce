#pragma once

#include <string>

#include "base/function_ref.h"
#include "onnx/ops/control/loop_spec.h"
#include "primitives/sequence.h"

namespace rondel::ops {

// Both append integers that tell the forms, or the forms and the types of a bundle.
void describe(std::span<const Form> forms, Shape& description);
void describe(const Bundle<Tensor>& data, Shape& description);

// A Loop whose passes, or whose shapes, only running it can tell. One plan computes its inputs, it
// runs a pass at a time, and its results are more inputs of the next plan. Immutable.
class DynamicLoop {
 public:
  // Sets `inputs` to those that run() takes, as values of `b`.
  DynamicLoop(Builder& b, const LoopSpec& spec, Values& inputs);

  // Lowers a pass, from the builder's values for its arguments.
  [[nodiscard]] Bundle<ValueId> lower_pass(Builder& b, const Bundle<ValueId>& arguments) const;

  // Computes what lower_pass() gives, and takes its share of the passes that are left.
  using RunPass = FunctionRef<Bundle<Tensor>(const Bundle<Tensor>& arguments)>;
  // Returns the final states and the collected sequences. An Error names the node and the pass.
  [[nodiscard]] Bundle<Tensor> run(const std::vector<Tensor>& inputs, RunPass run_pass) const;

  // How many passes it may make with these inputs, together with the loops inside it.
  [[nodiscard]] Index max_passes(const std::vector<Tensor>& inputs) const;

 private:
  std::string label_;
  LowerPass lower_pass_;
  Limits limits_;
  Index collected_;
  std::vector<Form> state_forms_;
  Bundle<std::optional<Tensor>> invariants_;  // The constants. Arguments fill the gaps.
  Index fed_invariants_ = 0;
};

}  // namespace rondel::ops
