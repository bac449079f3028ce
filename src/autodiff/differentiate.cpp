#include "autodiff/differentiate.h"

#include "base/fail.h"
#include "passes/passes.h"
#include "primitives/cast.h"
#include "primitives/prepacked.h"

namespace rondel::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::ValueId;
using ir::Values;

// Appends a gradient for each of the graph's outputs to its inputs, and returns those of `wanted`.
Values append_gradients(ops::Builder& b, const Values& wanted) {
  const std::size_t nodes = b.graph().nodes.size();
  std::vector<bool> active(b.graph().values.size(), false);
  for (const ValueId value : wanted) active[value] = true;
  mark_dependents(b.graph(), active);
  ops::Adjoints adjoints(b);
  for (const ValueId output : Values(b.graph().outputs)) {
    const ValueId given = b.graph().add_input(b.type(output));
    if (active[output] && ops::is_float(b.dtype(output))) adjoints.add(output, widened(b, given));
  }
  propagate_back(b, nodes, adjoints, active);
  Values gradients;
  for (const ValueId value : wanted)
    gradients.push_back(cast(b, adjoints.total(value), b.dtype(value)));
  return gradients;
}

// The branch that was taken runs again, and then backwards.
void differentiate_branches(ops::Backward& d, const ir::Branches& branches) {
  std::vector<int> wanted;
  std::vector<TensorType> types;
  for (int i = 1; i < d.inputs(); ++i) {
    if (!d.wants(i) || !ops::is_float(d.b.dtype(d.in(i)))) continue;
    wanted.push_back(i);
    types.push_back(d.b.type(d.in(i)));
  }
  const auto gradient_of = [&](const Graph& branch) {
    ops::Builder inner = d.b.inner();
    inner.graph() = branch;
    Values inputs;
    for (const int i : wanted) inputs.push_back(branch.inputs[i - 1]);
    inner.graph().outputs = append_gradients(inner, inputs);
    return std::move(inner.graph());
  };
  const auto back = std::make_shared<ir::Branches>();
  back->if_true = gradient_of(branches.if_true);
  back->if_false = gradient_of(branches.if_false);
  Values operands = d.node().inputs;
  for (int i = 0; i < d.outputs(); ++i) operands.push_back(d.gradient(i));
  const Values gradients = d.b.emit(back, std::move(operands), types);
  for (std::size_t i = 0; i < wanted.size(); ++i) d.give(wanted[i], gradients[i]);
}

// The forward graph computes the outputs, and packs the weights for both.
GradientGraphs split_in_two(Graph whole, std::size_t inputs, const Values& outputs) {
  GradientGraphs halves{whole, {}};
  Graph& forward = halves.forward;
  forward.inputs.resize(inputs);
  forward.outputs = outputs;
  for (const Node& node : whole.nodes) {
    if (node.as<ops::Pack>() != nullptr) forward.outputs.push_back(node.outputs[0]);
  }
  Graph needed = forward;
  needed.prune();
  std::vector<bool> is_forward(whole.values.size(), false);
  for (const Node& node : needed.nodes) is_forward[node.outputs[0]] = true;
  forward.nodes = std::move(needed.nodes);

  const Values results(whole.outputs.begin() + std::ssize(outputs), whole.outputs.end());
  Graph& backward = halves.backward = std::move(whole);
  std::erase_if(backward.nodes, [&](const Node& node) {
    return is_forward[node.outputs[0]] && !is_view(backward, node);
  });
  backward.inputs.erase(backward.inputs.begin(),
                        backward.inputs.begin() + static_cast<Index>(inputs));
  backward.outputs = results;
  backward.prune();
  const Values saved = free_values(backward);
  backward.inputs.insert(backward.inputs.begin(), saved.begin(), saved.end());
  forward.outputs = outputs;
  forward.outputs.insert(forward.outputs.end(), saved.begin(), saved.end());
  return halves;
}

}  // namespace

GradientGraphs differentiate(ops::Builder& b, const Values& inputs, bool checkpoints) {
  Graph& graph = b.graph();
  optimise_loops(graph);
  hoist_invariants(graph);
  if (checkpoints) cut_into_segments(b);
  const std::size_t own_inputs = graph.inputs.size();
  const Values outputs = graph.outputs;
  for (const ValueId gradient : append_gradients(b, inputs)) graph.outputs.push_back(gradient);
  graph.prune();
  hoist_invariants(graph, &b.target());
  graph.prune();
  GradientGraphs halves = split_in_two(std::move(graph), own_inputs, outputs);
  optimise(halves.forward);
  optimise(halves.backward);
  return halves;
}

void mark_dependents(const Graph& graph, std::vector<bool>& marks) {
  for (const Node& node : graph.nodes) {
    if (std::ranges::none_of(node.inputs, [&](ValueId input) { return marks[input]; })) continue;
    for (const ValueId output : node.outputs) {
      // Bytes count, so that a quantised signal is refused rather than given a gradient of zero.
      const TensorType& type = graph.type(output);
      const bool is_level = type.dtype == DType::kInt8 || type.dtype == DType::kUint8;
      if (type.elements() > 0 && (ops::is_float(type.dtype) || is_level)) marks[output] = true;
    }
  }
}

void propagate_back(ops::Builder& b, std::size_t nodes, ops::Adjoints& adjoints,
                    const std::vector<bool>& active) {
  while (nodes-- > 0) {
    ops::Backward d(b, adjoints, active, nodes);
    const Node& node = d.node();
    if (std::ranges::none_of(node.outputs, [&](ValueId v) { return adjoints.has(v); }) ||
        std::ranges::none_of(node.inputs, [&](ValueId v) { return active[v]; })) {
      continue;
    }
    b.origin = {"the gradient of " + node.label, nullptr};
    if (const auto* net = node.as<ir::StepNet>()) {
      differentiate_net(d, *net);
    } else if (const auto* branches = node.as<ir::Branches>()) {
      differentiate_branches(d, *branches);
    } else {
      try {
        node.as<ops::Primitive>()->differentiate(d);
      } catch (const std::exception&) {
        throw current_error(node.label);
      }
    }
  }
}

bool is_view(const Graph& graph, const Node& node) {
  const auto* primitive = node.as<ops::Primitive>();
  return primitive != nullptr && primitive->view_offset({graph, node}).has_value();
}

Values free_values(const Graph& graph) {
  std::vector<bool> is_free = used_values(graph);
  for (const ValueId input : graph.inputs) is_free[input] = false;
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) is_free[output] = false;
  }
  Values free;
  for (ValueId value = 0; value < std::ssize(is_free); ++value) {
    if (is_free[value] && graph.constant(value) == nullptr) free.push_back(value);
  }
  return free;
}

}  // namespace rondel::passes
