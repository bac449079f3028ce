#include "graph/graph.h"

#include "base/fail.h"

namespace rondel::graph {
namespace {

Values present(Values values) {
  std::erase(values, kAbsent);
  return values;
}

}  // namespace

ValueId Graph::add_value(TensorType type) {
  values.push_back({.type = std::move(type)});
  return static_cast<ValueId>(values.size()) - 1;
}

ValueId Graph::add_constant(Tensor tensor) {
  const ValueId value = add_value(type_of(tensor));
  values[value].constant = std::move(tensor);
  return value;
}

ValueId Graph::add_input(TensorType type) {
  return inputs.emplace_back(add_value(std::move(type)));
}

const Tensor* Graph::constant(ValueId value) const {
  return value != kAbsent && values[value].constant ? &*values[value].constant : nullptr;
}

DependencyGraph Graph::dependencies() const {
  std::vector<OperatorPack> packs;
  packs.reserve(nodes.size());
  for (const Node& node : nodes) packs.push_back({0, present(node.inputs), present(node.outputs)});
  try {
    return {static_cast<int>(values.size()), std::move(packs)};
  } catch (const CycleError& cycle) {
    fail(ErrorCode::kInvalidModel, "{} depends on a cycle", nodes[cycle.op()].label);
  }
}

void Graph::sort() {
  std::vector<Node> sorted;
  sorted.reserve(nodes.size());
  for (const OperatorId op : dependencies().restore_order({}))
    sorted.push_back(std::move(nodes[op]));
  nodes = std::move(sorted);
}

void Graph::prune() {
  const std::vector<bool> needed = dependencies().operators_feeding(outputs);
  std::vector<Node> kept;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (needed[i]) kept.push_back(std::move(nodes[i]));
  }
  nodes = std::move(kept);
  const std::vector<bool> used = used_values(*this);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!used[i]) values[i].constant.reset();
  }
}

std::vector<bool> used_values(const Graph& graph) {
  std::vector<bool> used(graph.values.size(), false);
  for (const Node& node : graph.nodes) {
    for (const ValueId value : node.inputs) {
      if (value != kAbsent) used[value] = true;
    }
  }
  for (const ValueId value : graph.outputs) used[value] = true;
  return used;
}

}  // namespace rondel::graph
