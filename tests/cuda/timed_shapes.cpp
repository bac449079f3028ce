#include <fmt/core.h>

#include "case.h"

namespace rondel::cuda {
namespace {

// time_pytorch.py has the same cells in PyTorch.
Value add_scan_layer(CaseBuilder& b, const TimedShape& shape, Value x, std::int64_t features) {
  const std::int64_t n = shape.hidden;
  const int gates = shape.cell == "scan_min_gru" ? 2 : 4;
  const Value zeros = b.constant(Tensor::zeros(DType::kFloat32, {shape.batch, n}));
  StepNetBuilder net = b.step_net();
  const auto split = [&](Value all) {
    return net.op_with_outputs("Split", {all, b.integers(Shape(gates, n))}, gates,
                               {{{"axis", std::int64_t{1}}}});
  };
  const auto gated = [&](Value gate, Value value) {
    return net.op("Mul", {net.op("Sigmoid", {gate}), value});
  };
  const State h = net.state(zeros);
  const Value old_h = net.link(h);
  Value sums =
      net.op("Add", {net.op("MatMul", {net.sequence(x), b.weights({features, gates * n}, n)}),
                     b.weights({gates * n}, n)});
  Value new_h;
  if (gates == 2) {
    const std::vector<Value> g = split(sums);
    new_h = net.op("Add", {old_h, gated(g[0], net.op("Sub", {g[1], old_h}))});
  } else {
    sums = net.op("Add", {sums, net.op("MatMul", {old_h, b.weights({n, 4 * n}, n)})});
    if (shape.cell == "scan_norm_lstm")
      sums = net.op("LayerNormalization", {sums, b.weights({4 * n}, 4), b.weights({4 * n}, n)});
    const std::vector<Value> g = split(sums);
    const State c = net.state(zeros);
    const Value new_c =
        net.op("Add", {gated(g[1], net.link(c)), gated(g[0], net.op("Tanh", {g[3]}))});
    net.update(c, new_c);
    new_h = gated(g[2], net.op("Tanh", {new_c}));
  }
  net.update(h, new_h);
  return net.collect(new_h);
}

}  // namespace

std::string TimedShape::description() const {
  return fmt::format("{}{}_{}x{}_t{}_b{}", directions == 2 ? "bi" : "", cell, layers, hidden, steps,
                     batch);
}

Case TimedShape::build() const {
  CaseBuilder b(0);
  Value x = b.feed({steps, batch, features});
  for (std::int64_t i = 0; i < layers; ++i) {
    CaseBuilder::Layer layer{cell == "gru" ? "GRU" : "LSTM",
                             i == 0 ? features : hidden * directions, hidden,
                             directions == 2 ? "bidirectional" : "forward"};
    if (cell == "gru") layer.attributes["linear_before_reset"] = std::int64_t{1};
    x = cell.starts_with("scan_") ? add_scan_layer(b, *this, x, layer.features)
                                  : b.recurrent(x, layer);
  }
  b.result(x);
  return b.finish(description());
}

std::vector<TimedShape> timed_shapes() {
  return {{"layer", "lstm", 1, 256, 150},
          {"layer", "lstm", 1, 256, 150, 4},
          {"layer", "lstm", 1, 512, 25},
          {"layer", "lstm", 1, 512, 25, 4},
          {"layer", "lstm", 1, 1024, 25},
          {"layer", "gru", 1, 512, 100},
          {"stack", "lstm", 4, 128, 256},
          {"stack", "lstm", 4, 256, 100},
          {"stack", "lstm", 8, 64, 1000},
          {"stack", "gru", 3, 200, 300, 1, 80},
          {"stack", "lstm", 2, 192, 100, 1, 96, 2},
          {"tiny", "lstm", 1, 32, 2048, 1, 1},
          {"tiny", "gru", 2, 20, 2048, 1, 3},
          {"batch", "lstm", 2, 256, 50, 32},
          {"batch", "gru", 2, 512, 30, 16},
          {"cell", "scan_lstm", 4, 128, 256},
          {"cell", "scan_norm_lstm", 3, 96, 400},
          {"cell", "scan_min_gru", 4, 128, 1000}};
}

}  // namespace rondel::cuda
