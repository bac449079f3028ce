#include "ir/graph.h"

#include <algorithm>

#include "base/fail.h"

namespace rondel::ir {
namespace {

Values present(Values values) {
  std::erase(values, kAbsent);
  return values;
}

// Most graphs are, and then need no DependencyGraph, which is slow to build.
bool is_in_order(const Graph& graph) {
  std::vector<bool> read(graph.values.size(), false);
  for (const Node& node : graph.nodes) {
    for (const ValueId value : node.inputs) {
      if (value != kAbsent) read[value] = true;
    }
    if (std::ranges::any_of(node.outputs, [&](ValueId v) { return v != kAbsent && read[v]; }))
      return false;
  }
  return true;
}

}  // namespace

ValueId Graph::add_value(SymbolicType type) {
  Value& value = values.emplace_back(Value{.type = type.present()});
  if (type.shape.symbols() != 0) value.dims = std::move(type.shape);
  return static_cast<ValueId>(values.size()) - 1;
}

ValueId Graph::add_constant(Tensor tensor) {
  values.push_back({type_of(tensor), std::move(tensor)});
  return static_cast<ValueId>(values.size()) - 1;
}

ValueId Graph::add_input(SymbolicType type) {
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
  if (is_in_order(*this)) return;
  std::vector<Node> sorted;
  sorted.reserve(nodes.size());
  for (const OperatorId op : dependencies().restore_order({}))
    sorted.push_back(std::move(nodes[op]));
  nodes = std::move(sorted);
}

void Graph::prune() {
  sort();
  std::vector<bool> used(values.size(), false);
  const auto mark = [&](const Values& list) {
    for (const ValueId value : list) {
      if (value != kAbsent) used[value] = true;
    }
  };
  mark(outputs);
  for (std::size_t i = nodes.size(); i-- > 0;) {
    if (std::ranges::any_of(nodes[i].outputs, [&](ValueId v) { return v != kAbsent && used[v]; })) {
      mark(nodes[i].inputs);
    } else {
      nodes[i].outputs.clear();
    }
  }
  std::erase_if(nodes, [](const Node& node) { return node.outputs.empty(); });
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

}  // namespace rondel::ir
