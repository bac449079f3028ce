#pragma once

#include <functional>
#include <vector>

#include "ir/step_net.h"
#include "primitives/builder.h"

namespace rondel::ops {

using ir::Flow;

struct Port {
  ValueId value;
  Flow flow;
  // For a state input: it is [history, ...], and the body gives one new row of it each step.
  bool has_history = false;
};

// Given the body's builder and its view of the inputs, returns the body's outputs.
using LoopBody = std::function<std::vector<Port>(Builder&, const Values&)>;

// Emits a step net. Sequences have time on their first axis, which the body's values lack. An
// absent input stays absent. A single step is emitted in line instead, where it needs no loop.
// Throws Error if the body changes a state's type.
Values emit_loop(Builder& b, const Dim& steps, const std::vector<Port>& inputs,
                 const LoopBody& body, int max_steps_in_flight = 0);

// Within the body of a loop of `steps` steps: an int64 scalar that counts from 0, or down to it.
ValueId timestep(Builder& b, const Dim& steps, Flow flow);

// Counts from 0, in the body of a step net that is not emitted in line.
ValueId pass_number(Builder& b);

}  // namespace rondel::ops
