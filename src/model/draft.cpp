#include "model/draft.h"

#include <atomic>

#include "model/nodes.h"
#include "onnx/ops/op_table.h"

namespace rondel::model {
namespace {

ir::Node step_net_node(const DraftScope& scope, ir::Graph body) {
  const auto call = std::make_shared<ir::OperatorCall>();
  call->name = "StepNet";
  call->node_name = scope.net.options.name;
  call->lowering = std::make_shared<ops::Lowering>(scope.net);
  ir::Node node{call->label(), call, {}, {}};
  if (std::ranges::none_of(scope.net.sequences, &SequenceLink::sets_length)) {
    fail(ErrorCode::kInvalidArgument, "{} needs a sequence, to give its length", node.label);
  }
  const auto take = [&](const Crossing& crossing) {
    body.inputs.push_back(crossing.inner);
    node.inputs.push_back(crossing.outer);
  };
  const auto give = [&](const Crossing& crossing) {
    body.outputs.push_back(crossing.inner);
    node.outputs.push_back(crossing.outer);
  };
  for (const DraftState& state : scope.states) {
    if (state.next.inner == ir::kAbsent) {
      fail(ErrorCode::kInvalidArgument, "{}: state {} is never updated", node.label,
           body.inputs.size());
    }
    take(state.history);
    give(state.next);
  }
  std::ranges::for_each(scope.sequences, take);
  std::ranges::for_each(scope.collected, give);
  call->own_inputs = static_cast<int>(node.inputs.size());
  body.inputs.push_back(scope.timestep);
  std::vector<int> captures;
  for (const auto& [outer, inner] : scope.captured) {
    captures.push_back(static_cast<int>(node.inputs.size()));
    take({inner, outer});
  }
  call->attributes["body"] =
      ir::Subgraph{std::make_shared<ir::Graph>(std::move(body)), std::move(captures)};
  return node;
}

std::uint64_t fresh_scope_ids() {
  static std::atomic<std::uint64_t> drafts{0};
  return (drafts.fetch_add(1, std::memory_order_relaxed) + 1)
         << 24;  // Relaxed: only has to differ.
}

}  // namespace

Draft::Draft() : first_scope_id(fresh_scope_ids()) {}

ValueId Draft::resolve(int scope, Value value) {
  DraftScope& own = scopes[scope];
  if (value.scope == first_scope_id + scope && value.index >= 0 &&
      value.index < std::ssize(own.graph.values))
    return value.index;
  if (own.parent < 0) {
    fail(ErrorCode::kInvalidArgument,
         "expected a value of this graph or one around it; one from inside a step net comes out "
         "through collect() or final_value()");
  }
  const ValueId outer = resolve(own.parent, value);
  const auto [entry, added] = own.captured.emplace(outer, own.graph.values.size());
  if (added) own.graph.values.push_back({.name = scopes[own.parent].graph.values[outer].name});
  return entry->second;
}

ValueId Draft::add_value(int scope, std::string name) {
  if (named.contains(name))
    fail(ErrorCode::kInvalidArgument, "expected a new name, got {} again", quote(name));
  while (name.empty() || named.contains(name)) name = fmt::format("%{}", names_made++);
  ir::Graph& graph = scopes[scope].graph;
  const ValueId value = graph.add_value();
  named.emplace(graph.values[value].name = std::move(name), handle(scope, value));
  return value;
}

ir::Values Draft::add_node(int scope, const std::string& type, ir::Values node_inputs,
                           int output_count, const NodeOptions& options) {
  const auto call = std::make_shared<ir::OperatorCall>();
  call->name = type;
  call->opset = ops::kNewestOpset;
  call->is_hand_built = true;
  // A key or a length from an enclosing graph is captured, as an input would be.
  const auto selector = named.find(options.annotation.key + options.annotation.length);
  if (selector != named.end()) resolve(scope, selector->second);
  call->own_inputs = static_cast<int>(node_inputs.size());
  for (const auto& entry : options.attributes) {
    std::visit([&](const auto& value) { call->attributes[entry.first] = value; }, entry.second);
  }
  ir::Values results{add_value(scope, options.name)};
  while (std::ssize(results) < output_count) results.push_back(add_value(scope));
  DraftScope& own = scopes[scope];
  call->node_name = own.graph.values[results[0]].name;
  if (options.annotation != Annotation{})
    own.annotations.emplace_back(own.graph.nodes.size(), options.annotation);
  own.graph.nodes.push_back({call->label(), call, std::move(node_inputs), results});
  return results;
}

ir::Graph Draft::finish(int scope) const {
  ir::Graph graph = scopes[scope].graph;
  for (const auto& [node, annotation] : scopes[scope].annotations)
    annotate_node(graph, graph.nodes[node], annotation);
  for (int inner = scope + 1; inner < std::ssize(scopes); ++inner) {
    if (scopes[inner].parent == scope)
      graph.nodes.push_back(step_net_node(scopes[inner], finish(inner)));
  }
  graph.sort();
  return graph;
}

}  // namespace rondel::model
