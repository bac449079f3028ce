#include "ir/operator_call.h"
#include "onnx/ops/quantised/quantised.h"
#include "passes/passes.h"

namespace rondel::passes {
namespace {

// An operator's quantised weights, and the inputs that go with them.
struct QuantisedWeights {
  std::string_view name;
  std::size_t weights;
  std::size_t zero_point;
  Index axis = -1;
  std::size_t scale = 0;  // Only a recurrent layer's is applied here.
};

constexpr QuantisedWeights kQuantisedWeights[] = {
    {"ConvInteger", 1, 3, 0},
    {"MatMulInteger", 1, 3},
    {"com.microsoft.DynamicQuantizeLSTM", 1, 9, 0, 8},
    {"com.microsoft.DynamicQuantizeLSTM", 2, 11, 0, 10},
    {"com.microsoft.DynamicQuantizeMatMul", 1, 3},
    {"com.microsoft.MatMulIntegerToFloat", 1, 5},
};

void widen_quantised(ir::Graph& graph, ir::Node& node, const QuantisedWeights& row,
                     ops::Builder b) {
  ir::Values given;
  for (const std::size_t input :
       {row.weights, row.zero_point, row.scale > 0 ? row.scale : row.weights}) {
    const ir::ValueId value = input < node.inputs.size() ? node.inputs[input] : ir::kAbsent;
    if (value != ir::kAbsent && graph.constant(value) == nullptr) return;
    given.push_back(value == ir::kAbsent ? value : b.constant(*graph.constant(value)));
  }
  if (given[0] == ir::kAbsent) return;
  try {
    const ir::ValueId wide = row.scale > 0 ? ops::lstm_weights(b, given[0], given[2], given[1])
                                           : ops::centred(b, given[0], given[1], row.axis);
    node.inputs[row.weights] = graph.add_constant(b.known(wide));
  } catch (const Error&) {
    return;  // Lowering reports it, with the node.
  }
}

}  // namespace

void widen_weights(ir::Graph& imported, const ops::Target& target) {
  const ops::Builder budget(target);
  for (ir::Node& node : imported.nodes) {
    const auto& call = *node.as<ir::OperatorCall>();
    for (const QuantisedWeights& row : kQuantisedWeights) {
      if (row.name == call.name && !call.lowering)
        widen_quantised(imported, node, row, budget.inner());
    }
  }
}

}  // namespace rondel::passes
