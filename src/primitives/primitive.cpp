#include "primitives/primitive.h"

#include "base/fail.h"

namespace rondel::ops {

void Primitive::differentiate(Backward& /*d*/) const {
  fail(ErrorCode::kUnsupported, "rondel has no gradient for this operator");
}

Signature::Signature(const ir::Graph& graph, const ir::Node& node, const Binding& binding)
    : graph_(graph),
      node_(node),
      binding_(&binding),
      bound_(node.inputs.size() + node.outputs.size()) {
  auto type = bound_.begin();
  for (const ir::Values* operands : {&node.inputs, &node.outputs}) {
    for (const ir::ValueId operand : *operands) {
      const ir::Value& value = graph.values[operand];
      *type++ = {value.type.dtype, binding(value.dims)};
    }
  }
}

SymbolSet Signature::symbols() const {
  const auto* primitive = node_.as<Primitive>();
  SymbolSet all = primitive != nullptr ? primitive->parameters().symbols() : 0;
  for (const ir::ValueId input : node_.inputs) all |= graph_.symbols(input);
  for (const ir::ValueId output : node_.outputs) all |= graph_.symbols(output);
  return all;
}

AxisUse along_broadcast(const Signature& node, int input, Index axis) {
  const Index from_end = node.in(input).rank() - axis;
  AxisUse use{AxisUse::Kind::kIndependent, {}, node.out().rank() - from_end};
  for (int i = 0; i < node.inputs(); ++i) {
    const Index own = node.in(i).rank() - from_end;
    use.inputs.push_back(own >= 0 && node.in(i).shape[own] != 1 ? own : AxisUse::kWhole);
  }
  return use;
}

AxisUse along_first_input(const Signature& node, int input, Index axis, bool is_independent) {
  if (input != 0 || !is_independent) return {};
  AxisUse use{AxisUse::Kind::kIndependent, std::vector(node.inputs(), AxisUse::kWhole), axis};
  use.inputs[0] = axis;
  return use;
}

}  // namespace rondel::ops
