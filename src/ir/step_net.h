// The operations that hold lowered graphs.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace rondel::ir {

// How a body's input or output relates to the tensor outside.
enum class Flow : std::uint8_t {
  kForward,    // Outside are `steps` items, one after another. Step p has item p.
  kBackward,   // Likewise, but step p has item steps - 1 - p.
  kInvariant,  // An input that every step sees whole.
  // The n-th state output is linked to the n-th state input of the next step. Outside are the
  // initial and the final value. An input of k times the output's size shows the last k steps'.
  kState,
};

// A body run for a number of steps. Every recurrence becomes one, and so does a whole model: with
// one step for a call, or one for each frame of a stream. Its node has an input for each of the
// body's inputs and an output for each of its outputs. Only their sizes need agree, not their
// shapes.
struct StepNet final : Operation {
  Graph body;
  Index steps = 1;
  std::optional<Dim> free_steps;  // If `steps` is only the present value of this expression.
  int max_steps_in_flight = 0;    // 0 for no limit.
  std::vector<Flow> input_flows;
  std::vector<Flow> output_flows;
  // Each step is a segment of a longer run, as a net in the body, and that net gets the threads.
  // Its gradient runs each segment forwards again, so only the states between them are kept.
  bool holds_segments = false;

  [[nodiscard]] Dim length() const { return free_steps.value_or(steps); }
  void set_length(const Dim& length) {
    steps = length.present();
    free_steps = length.is_constant() ? std::nullopt : std::optional(length);
  }

  ValueId add_input(SymbolicType type, Flow flow) {
    input_flows.push_back(flow);
    return body.add_input(std::move(type));
  }
  void add_output(ValueId value, Flow flow) {
    output_flows.push_back(flow);
    body.outputs.push_back(value);
  }
};

// A graph as a net of one step.
[[nodiscard]] inline StepNet single_step(Graph graph) {
  StepNet net;
  net.input_flows.assign(graph.inputs.size(), Flow::kInvariant);
  net.output_flows.assign(graph.outputs.size(), Flow::kForward);
  net.body = std::move(graph);
  return net;
}

// Runs one of two graphs with the same signature. The node's first input is the condition.
struct Branches final : Operation {
  Graph if_true;
  Graph if_false;
};

}  // namespace rondel::ir
