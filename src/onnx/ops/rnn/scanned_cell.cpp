#include "onnx/ops/rnn/scanned_cell.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "onnx/ops/op_table.h"
#include "onnx/ops/rnn/cell_pattern.h"
#include "primitives/fused_cell.h"
#include "primitives/matmul.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

// A wider cell spends nearly all its time in its products either way, and would only gain a second
// copy of its weights.
constexpr Index kMaxScannedUnits = 64;
constexpr Index kMaxScannedFeatures = 256;
constexpr std::size_t kMaxScannedNodes = 96;

// Cheap tests that spare most bodies from being lowered twice.
bool may_be_cell(const Builder& b, const ir::Graph& body, const std::vector<Port>& inputs,
                 const Values& captures) {
  const auto states = std::ranges::count(inputs, Flow::kState, &Port::flow);
  const auto has_shape = [&](const Port& port) {
    const bool is_state = port.flow == Flow::kState;
    if (b.dtype(port.value) != DType::kFloat32 || b.rank(port.value) != (is_state ? 2 : 3))
      return false;
    const Dims dims = b.dims(port.value);
    const Dims first = b.dims(inputs[0].value);
    return dims.back() > 0 && dims.back() <= (is_state ? kMaxScannedUnits : kMaxScannedFeatures) &&
           (is_state ? dims == first : dims[1] == first[0]);
  };
  const auto is_plain = [](const ir::Node& node) {
    const auto& call = *node.as<ir::OperatorCall>();
    return !node.annotation && !call.lowering && call.name != "If" && call.name != "Loop" &&
           call.name != "Scan";
  };
  const auto calls = [&](std::string_view name) {
    return std::ranges::any_of(body.nodes, [&](const ir::Node& node) {
      return node.as<ir::OperatorCall>()->name == name;
    });
  };
  const auto is_constant = [&](ValueId value) {
    return b.constant_of(value) && b.sequence_of(value) == nullptr;
  };
  return !b.origin.annotation && (states == 1 || states == 2) && std::ssize(inputs) == states + 1 &&
         body.nodes.size() <= kMaxScannedNodes && std::ranges::all_of(body.nodes, is_plain) &&
         calls("Sigmoid") && calls("Tanh") && std::ranges::all_of(captures, is_constant) &&
         std::ranges::all_of(inputs, has_shape);
}

std::optional<CellPattern> pattern_of(const Builder& b, const ir::Graph& body,
                                      const std::vector<Port>& inputs, const Values& captures) {
  Builder trial = b.inner();
  Values arguments;
  for (const Port& port : inputs) {
    const Dims row{b.dims(inputs[0].value)[0], b.dims(port.value).back().pin()};
    arguments.push_back(trial.graph().add_input({DType::kFloat32, row}));
  }
  for (const ValueId value : captures)
    arguments.push_back(trial.constant(b.constant_of(value).value()));
  Values outputs = lower_graph(trial, body, arguments);
  trial.graph().outputs = std::move(outputs);
  return find_cell_pattern(trial.graph());
}

}  // namespace

std::optional<Values> lower_scanned_cell(Builder& b, const ir::Graph& body,
                                         const std::vector<Port>& inputs, const Values& captures,
                                         const std::vector<Flow>& output_flows) {
  if (!may_be_cell(b, body, inputs, captures)) return std::nullopt;
  const std::optional<CellPattern> found = pattern_of(b, body, inputs, captures);
  if (!found) return std::nullopt;
  const CellPattern& cell = *found;
  const Index states = std::ssize(inputs) - 1;
  const Dims state = b.dims(inputs[0].value);
  const Range units{0, state[1].present()};
  const Index padding = round_up(units.end, b.target().kernels.lanes) - units.end;
  std::vector<Port> padded = inputs;
  for (Index i = 0; i < states && padding > 0; ++i) {
    padded[i].value =
        concat(b, {inputs[i].value, zeros(b, DType::kFloat32, with_extent(state, 1, padding))}, 1);
  }

  const auto step = [&](Builder& inner, const Values& given) {
    const Index gates = gate_count(cell.kind);
    const auto constant = [&](const std::vector<float>& values, Shape rest) {
      if (values.empty()) return kAbsent;
      rest.insert(rest.begin(), gates * units.end);
      return inner.constant(Tensor::copy_of(rest, values));
    };
    const ValueId input_weights = constant(cell.input_weights, {inner.dims(given.back())[1].pin()});
    const ValueId projected =
        linear(inner, given.back(), input_weights, constant(cell.input_bias, {}), gates);
    Values present{given[cell.h]};
    if (states == 2) present.push_back(given[1 - cell.h]);
    const ValueId weights = constant(cell.recurrent_weights, {units.end});
    const Values next = fused_cell(inner, cell.kind, projected, present, weights,
                                   constant(cell.recurrent_bias, {}));
    std::vector<Port> outputs;
    for (Index i = 0; i < states; ++i) outputs.push_back({next[i == cell.h ? 0 : 1], Flow::kState});
    for (const Flow flow : output_flows) outputs.push_back({slice(inner, next[0], 1, units), flow});
    return outputs;
  };
  Values results = emit_loop(b, b.dims(inputs.back().value)[0], padded, step);
  for (Index i = 0; i < states; ++i) results[i] = slice(b, results[i], 1, units);
  return results;
}

}  // namespace rondel::ops
