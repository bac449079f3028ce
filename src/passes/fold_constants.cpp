#include <algorithm>

#include "base/string_elements.h"
#include "onnx/ops/op_table.h"
#include "passes/passes.h"
#include "primitives/cast.h"

namespace rondel::passes {
namespace {

using ir::kAbsent;
using ir::ValueId;

bool fold(const ir::Node& node, ir::Graph& graph, const ops::Builder& budget) {
  const auto is_known = [](const ir::Graph& owner) {
    return [&owner](ValueId value) { return value == kAbsent || owner.constant(value) != nullptr; };
  };
  const auto& call = *node.as<ir::OperatorCall>();
  if (call.lowering || call.name == "Loop" || !std::ranges::all_of(node.inputs, is_known(graph)))
    return false;
  ops::Builder b = budget.inner();
  ir::Values inputs = node.inputs;
  for (ValueId& input : inputs) {
    if (input != kAbsent) input = b.constant(*graph.constant(input));
  }
  ir::Values results;
  try {
    results = ops::lower_node(b, node, std::move(inputs));
  } catch (const Error&) {
    return false;  // It may be in a branch that is never taken. If not, lowering reports it.
  }
  if (!std::ranges::all_of(results, is_known(b.graph())) ||
      std::ranges::any_of(results, [&](ValueId v) { return b.sequence_of(v) != nullptr; })) {
    return false;
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (node.outputs[i] == kAbsent) continue;
    ir::Value& value = graph.values[node.outputs[i]];
    value = {b.type(results[i]), b.constant_of(results[i]), value.name};
    own_strings(*value.constant);  // They may be the node's, which is about to go.
  }
  return true;
}

}  // namespace

void fold_constants(ir::Graph& imported, const ops::Target& target,
                    bool (*is_spared)(const ir::Node*)) {
  const ops::Builder budget(target);
  for (ir::Value& value : imported.values) {
    if (!value.constant || value.type.dtype != DType::kFloat16) continue;
    ops::Builder b = budget.inner();
    value.constant = b.known(ops::widened(b, b.constant(*value.constant)));
    value.type = type_of(*value.constant);
  }
  for (ir::Node& node : imported.nodes) {
    if (is_spared != nullptr && is_spared(&node)) continue;
    if (fold(node, imported, budget)) node.operation = nullptr;
  }
  std::erase_if(imported.nodes, [](const ir::Node& node) { return !node.operation; });
}

}  // namespace rondel::passes
