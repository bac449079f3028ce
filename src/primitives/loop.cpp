#include "primitives/loop.h"

#include <utility>

#include "base/fail.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

bool is_sequence(Flow flow) { return flow == Flow::kForward || flow == Flow::kBackward; }

// Moves on to the next state input, of which there must be one, and past it.
const Port& next_state(std::vector<Port>::const_iterator& input) {
  while (input->flow != Flow::kState) ++input;
  return *input++;
}

// The outputs' types as they are outside the loop.
SymbolicTypes outer_types(const Builder& outer, const Builder& inner, const Dim& steps,
                          const std::vector<Port>& inputs, const std::vector<Port>& outputs) {
  SymbolicTypes types;
  auto state = inputs.begin();
  for (const Port& output : outputs) {
    SymbolicType& type = types.emplace_back(inner.symbolic_type(output.value));
    if (is_sequence(output.flow)) {
      type.shape = with_axis(type.shape, 0, steps);
      continue;
    }
    const Port& given = next_state(state);
    const SymbolicType initial = outer.symbolic_type(given.value);
    const SymbolicType row{initial.dtype,
                           given.has_history ? without_axis(initial.shape, 0) : initial.shape};
    if (std::exchange(type, initial) != row) {
      fail(ErrorCode::kInvalidInput, "expected the body to keep a state as {}, got {}",
           to_string(row), to_string(inner.symbolic_type(output.value)));
    }
  }
  return types;
}

Values emit_single_step(Builder& b, const std::vector<Port>& inputs, const LoopBody& body) {
  Values arguments;
  for (const Port& input : inputs) {
    arguments.push_back(is_sequence(input.flow) ? select(b, input.value, 0) : input.value);
  }
  const std::vector<Port> outputs = body(b, arguments);
  Values results;
  auto state = inputs.begin();
  for (const SymbolicType& type : outer_types(b, b, 1, inputs, outputs)) {
    const Port& output = outputs[results.size()];
    const Port* initial = is_sequence(output.flow) ? nullptr : &next_state(state);
    if (initial == nullptr || !initial->has_history) {
      results.push_back(reshape(b, output.value, type.shape));
      continue;
    }
    const ValueId kept = slice(b, initial->value, 0, 1, type.shape[0]);
    results.push_back(
        concat(b, {kept, reshape(b, output.value, with_extent(type.shape, 0, 1))}, 0));
  }
  return results;
}

ValueId count_steps(Builder& b, bool downwards) {
  const auto compile = [=](const Signature& /*node*/, const Target& /*target*/) {
    const auto run = [=](const Call& call, Index step) {
      const Index position = call.position + step;
      *call.out<Index>(0, step) = downwards ? call.total_steps - 1 - position : position;
    };
    return Kernel{.run = each_step(run), .reads_timestep = true};
  };
  return b.emit(OpaquePrimitive(compile), {}, {DType::kInt64, {}});
}

}  // namespace

Values emit_loop(Builder& b, const Dim& steps, const std::vector<Port>& inputs,
                 const LoopBody& body, int max_steps_in_flight) {
  if (steps == 1) return emit_single_step(b, inputs, body);
  auto net = std::make_shared<ir::StepNet>();
  net->set_length(steps);
  net->max_steps_in_flight = max_steps_in_flight;
  Builder inner = b.inner();
  Values node_inputs;
  const auto bring_in = [&](const Port& input) {
    if (input.value == kAbsent) return kAbsent;
    if (input.flow == Flow::kInvariant) {
      const ValueId inside = inner.bring_in(b, input.value, node_inputs);
      net->input_flows.resize(node_inputs.size(), Flow::kInvariant);
      return inside;
    }
    SymbolicType type = b.symbolic_type(input.value);
    if (is_sequence(input.flow)) type.shape = without_axis(type.shape, 0);
    net->input_flows.push_back(input.flow);
    node_inputs.push_back(input.value);
    return inner.graph().add_input(std::move(type));
  };
  Values arguments;
  arguments.reserve(inputs.size());
  for (const Port& input : inputs) arguments.push_back(bring_in(input));
  inner.origin = {b.origin.label, b.origin.annotation,
                  bring_in({b.origin.selector, Flow::kInvariant})};
  const std::vector<Port> outputs = body(inner, arguments);
  const SymbolicTypes types = outer_types(b, inner, steps, inputs, outputs);
  net->body = std::move(inner.graph());
  for (const Port& output : outputs) net->add_output(output.value, output.flow);
  return b.emit(std::move(net), std::move(node_inputs), types);
}

ValueId timestep(Builder& b, const Dim& steps, Flow flow) {
  if (steps == 1) return zeros(b, DType::kInt64, {});  // In line, a position is an outer loop's.
  return count_steps(b, flow == Flow::kBackward);
}

ValueId pass_number(Builder& b) { return count_steps(b, false); }

}  // namespace rondel::ops
