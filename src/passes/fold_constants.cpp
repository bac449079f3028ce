#include <algorithm>
#include <utility>

#include "base/string_elements.h"
#include "base/weight_store.h"
#include "kernels/narrow.h"
#include "onnx/ops/op_table.h"
#include "passes/passes.h"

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

// Float16 weights, as the float32 that the operators take.
struct WidenedCopy final : WeightStore::Copy {
  explicit WidenedCopy(Tensor floats) : wide(std::move(floats)) {}

  void restore(std::span<std::byte> elements) const noexcept override {
    const std::span<const std::byte> bytes = wide.bytes();
    kernels::store_halves(
        {reinterpret_cast<const float*>(bytes.data()), bytes.size() / sizeof(float)},
        reinterpret_cast<std::uint16_t*>(elements.data()));
  }

  Tensor wide;
};

Tensor widened_constant(const Tensor& halves, ops::Builder b) {
  const WeightStore::SharedCopy earlier = WeightStore::copy_of(halves);
  if (const auto* copy = dynamic_cast<const WidenedCopy*>(earlier.get()))
    return copy->wide.view(halves.shape());
  Tensor wide = b.allocate({DType::kFloat32, halves.shape()});
  WeightStore::read_once(halves, [&](const Tensor& elements) -> WeightStore::SharedCopy {
    const std::span<float> floats = wide.mutable_values<float>();
    kernels::widen_halves(
        {reinterpret_cast<const std::uint16_t*>(elements.bytes().data()), floats.size()},
        floats.data());
    WeightStore::adopt(wide);
    return kernels::are_halves(floats) ? std::make_shared<const WidenedCopy>(wide) : nullptr;
  });
  return wide;
}

}  // namespace

void fold_constants(ir::Graph& imported, const ops::Target& target,
                    bool (*is_spared)(const ir::Node*)) {
  const ops::Builder budget(target);
  for (ir::Value& value : imported.values) {
    if (!value.constant || value.type.dtype != DType::kFloat16) continue;
    value.constant = widened_constant(*value.constant, budget.inner());
    value.type = type_of(*value.constant);
  }
  for (ir::Node& node : imported.nodes) {
    if (is_spared != nullptr && is_spared(&node)) continue;
    if (fold(node, imported, budget)) node.operation = nullptr;
  }
  std::erase_if(imported.nodes, [](const ir::Node& node) { return !node.operation; });
}

}  // namespace rondel::passes
