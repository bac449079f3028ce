#include "ops/loop.h"

#include "base/fail.h"
#include "ops/movement.h"

namespace rondel::ops {
namespace {

bool is_sequence(Flow flow) { return flow == Flow::kForward || flow == Flow::kBackward; }

// The outputs' types as they are outside the loop.
std::vector<TensorType> outer_types(const Builder& outer, const Builder& inner, Index steps,
                                    const std::vector<Port>& inputs,
                                    const std::vector<Port>& outputs) {
  std::vector<TensorType> types;
  auto state = inputs.begin();
  for (const Port& output : outputs) {
    TensorType& type = types.emplace_back(inner.type(output.value));
    if (is_sequence(output.flow)) {
      type.shape = with_axis(type.shape, 0, steps);
      continue;
    }
    state = std::find_if(state, inputs.end(), [](const Port& p) { return p.flow == Flow::kState; });
    if (const TensorType initial = outer.type((state++)->value); type != initial) {
      fail(ErrorCode::kInvalidInput, "expected the body to keep a state as {}, got {}",
           to_string(initial), to_string(type));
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
  for (const TensorType& type : outer_types(b, b, 1, inputs, outputs)) {
    results.push_back(reshape(b, outputs[results.size()].value, type.shape));
  }
  return results;
}

}  // namespace

Values emit_loop(Builder& b, Index steps, const std::vector<Port>& inputs, const LoopBody& body) {
  if (steps == 1) return emit_single_step(b, inputs, body);
  auto net = std::make_shared<graph::StepNet>();
  net->steps = steps;
  Builder inner(b.target());
  inner.label = b.label;
  Values arguments;
  Values node_inputs;
  for (const Port& input : inputs) {
    if (input.value == kAbsent) {
      arguments.push_back(kAbsent);
    } else if (const auto tensor = b.constant_of(input.value);
               tensor && input.flow == Flow::kInvariant) {
      arguments.push_back(inner.constant(*tensor));
    } else {
      TensorType type = b.type(input.value);
      if (is_sequence(input.flow)) type.shape = without_axis(type.shape, 0);
      arguments.push_back(inner.graph().add_input(std::move(type)));
      net->input_flows.push_back(input.flow);
      node_inputs.push_back(input.value);
    }
  }
  const std::vector<Port> outputs = body(inner, arguments);
  const std::vector<TensorType> types = outer_types(b, inner, steps, inputs, outputs);
  net->body = std::move(inner.graph());
  for (const Port& output : outputs) net->add_output(output.value, output.flow);
  return b.emit(std::move(net), std::move(node_inputs), types);
}

ValueId timestep(Builder& b, Index steps, Flow flow) {
  if (steps == 1) return zeros(b, DType::kInt64, {});  // In line, a position is an outer loop's.
  const auto compile = [=](const Signature& /*node*/, const Target& /*target*/) {
    const auto run = [=](const Call& call, Index step) {
      const Index position = call.position + step;
      *call.out<Index>(0, step) = flow == Flow::kForward ? position : steps - 1 - position;
    };
    return Kernel{.run = each_step(run), .reads_timestep = true};
  };
  return b.emit(OpaquePrimitive(compile), {}, {DType::kInt64, {}});
}

}  // namespace rondel::ops
