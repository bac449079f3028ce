#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "case.h"

namespace rondel::cuda {
namespace {

using Int = std::int64_t;

Value feed_special_values(CaseBuilder& b, bool reversed = false) {
  using Limits = std::numeric_limits<float>;
  std::vector<float> values{Limits::quiet_NaN(), -Limits::infinity(), Limits::infinity(), 0, 1, -1};
  for (int i = 0; i < 64; ++i) values.push_back(static_cast<float>(b.pick(-3000, 3000)) / 1001);
  if (reversed) std::ranges::reverse(values);
  return b.feed(Tensor::copy_of({2, 35}, values));
}

void add_unary(CaseBuilder& b) {
  const Value x = feed_special_values(b);
  for (const char* type :
       {"Abs", "Ceil", "Elu", "Exp", "Floor", "HardSigmoid", "HardSwish", "LeakyRelu", "Neg",
        "Reciprocal", "Relu", "Sigmoid", "Softsign", "Sqrt", "Tanh", "ThresholdedRelu"}) {
    b.result(b.op(type, {x}));
  }
  const auto scalar = [&](float value) { return b.constant(Tensor::copy_of<float>({}, {value})); };
  b.result(b.op("Clip", {x, scalar(-0.5), scalar(2)}));
  b.result(b.op("Pow", {x, scalar(2)}));
}

void add_binary(CaseBuilder& b) {
  const Value x = feed_special_values(b);
  const Value y = feed_special_values(b, true);
  for (const char* type : {"Add", "Sub", "Mul", "Div", "Min", "Max", "PRelu"}) {
    b.result(b.op(type, {x, y}));
    b.result(b.op(type, {b.feed({3, 4, 5, 70}), b.weights({4, 1, 70}, 1)}));
  }
  const Value mask = b.feed(
      Tensor::copy_bytes(DType::kBool, {2, 1}, std::as_bytes(std::span<const char>("\0\7", 2))));
  b.result(b.op("Where", {mask, x, y}));
  b.result(b.op("Expand", {mask, b.integers({3, 2, 5})}), DType::kBool);
}

// More terms and operands than one launch holds.
void add_long_run(CaseBuilder& b) {
  Value x = b.feed({5, 9});
  for (int i = 0; i < 60; ++i) {
    x = b.op("Tanh", {b.op("Add", {x, b.weights({9}, 1)})});
    if (i % 7 == 2) b.result(x);
  }
  b.result(x);
}

void add_movements(CaseBuilder& b) {
  const Value x = b.op("Neg", {b.feed({3, 4, 5, 6})});
  b.result(b.op("Transpose", {x}, {{{"perm", Shape{3, 1, 0, 2}}}}));
  b.result(b.op("Slice", {x, b.integers({3, 1}), b.integers({0, 6}), b.integers({1, 3}),
                          b.integers({-1, 2})}));
  b.result(b.op("Concat", {x, b.feed({3, 2, 5, 6}), x}, {{{"axis", Int{1}}}}));
  b.result(b.op("Tile", {x, b.integers({2, 1, 1, 3})}));
  for (const char* mode : {"constant", "edge", "reflect"}) {
    b.result(
        b.op("Pad", {x, b.integers({0, 1, 2, 0, 0, 0, 1, 3})}, {{{"mode", std::string(mode)}}}));
  }
  b.result(b.op("Reshape", {x, b.integers({-1})}));
}

void add_rows(CaseBuilder& b) {
  for (const Int columns : {1, 31, 32, 1000}) {
    const Value x = b.feed({7, columns});
    b.result(b.op("Softmax", {x}));
    b.result(b.op("LogSoftmax", {x}, {{{"axis", Int{0}}}}));
    b.result(b.op("LayerNormalization", {x, b.weights({columns}, 1), b.feed({columns})}));
    b.result(b.op("ReduceSum", {x, b.integers({1})}));
    b.result(b.op("ReduceMean", {x, b.integers({0})}));
  }
  b.result(b.op("Softmax", {feed_special_values(b)}, {{{"axis", Int{0}}}}));
}

void add_products(CaseBuilder& b) {
  for (const Shape& s : {Shape{1, 1, 1}, {1, 130, 67}, {3, 33, 4}, {2, 601, 9}, {40, 70, 150}}) {
    const Value x = b.feed({s[0], s[1]});
    b.result(b.op("Relu", {b.op("Add", {b.op("MatMul", {x, b.weights({s[1], s[2]}, s[1])}),
                                        b.weights({s[2]}, 1)})}));
    b.result(b.op("MatMul", {x, b.feed({s[1], s[2]})}));
    b.result(b.op("Tanh", {b.op("Gemm", {x, b.feed({s[2], s[1]})}, {{{"transB", Int{1}}}})}));
  }
  b.result(b.op("MatMul", {b.feed({2, 3, 9, 5}), b.feed({2, 3, 5, 7})}));
  b.result(b.op("MatMul", {b.feed({9, 5}), b.weights({4, 5, 7}, 5)}));
}

void add_convolutions(CaseBuilder& b) {
  const Value x = b.feed({2, 6, 9, 11});
  b.result(b.op("Relu", {b.op("Conv", {x, b.weights({4, 3, 3, 2}, 18), b.weights({4}, 1)},
                              {{{"group", Int{2}},
                                {"pads", Shape{1, 2, 0, 1}},
                                {"strides", Shape{2, 1}},
                                {"dilations", Shape{1, 3}}}})}));
  b.result(b.op("ConvTranspose", {x, b.weights({6, 2, 3, 3}, 18)},
                {{{"strides", Shape{2, 3}}, {"pads", Shape{1, 0, 1, 2}}}}));
  b.result(b.op("Conv", {b.feed({1, 5, 3}), b.weights({40, 5, 3}, 15)}, {{{"pads", Shape{1, 1}}}}));
}

// Both operands of the product change from step to step.
void add_attention(CaseBuilder& b) {
  const Value keys = b.feed({11, 2, 5, 6});
  const Value values = b.feed({11, 6, 5});
  const Value start = b.feed({2, 3, 5});
  StepNetBuilder net = b.step_net();
  const State query = net.state(start);
  const Value scores = net.op("Softmax", {net.op("MatMul", {net.link(query), net.sequence(keys)})});
  net.update(query, net.op("MatMul", {scores, net.sequence(values)}));
  b.result(net.collect(net.op("MatMul", {net.sequence(keys), net.sequence(values)})));
  b.result(net.collect(net.op("MatMul", {net.sequence(values), net.sequence(keys)})));
  b.result(net.final_value(query));
}

Case layer_case(const std::string& name, CaseBuilder::Layer layer, Int steps, Int batch) {
  CaseBuilder b(steps);
  b.result(b.recurrent(b.feed({steps, batch, layer.features}), layer));
  return b.finish(fmt::format("{} of {}, {} steps, batch {}", name, layer.units, steps, batch));
}

}  // namespace

std::vector<Case> kernel_cases() {
  std::vector<Case> cases;
  const std::pair<const char*, void (*)(CaseBuilder&)> families[] = {
      {"unary maps", add_unary},          {"binary maps", add_binary}, {"a long run", add_long_run},
      {"movements", add_movements},       {"rows", add_rows},          {"products", add_products},
      {"convolutions", add_convolutions}, {"attention", add_attention}};
  for (const auto& [name, add] : families) {
    CaseBuilder b(cases.size());
    add(b);
    cases.push_back(b.finish(name));
  }
  const std::vector<std::string> functions{"Affine", "ScaledTanh", "Softsign"};
  const std::vector<float> parameters{0.25, 0.5};
  const std::pair<const char*, CaseBuilder::Layer> layers[] = {
      {"LSTM", {"LSTM", 5, 0, "bidirectional"}},
      {"GRU", {"GRU", 5, 0, "reverse", {{"linear_before_reset", Int{1}}}}},
      {"GRU with the reset first", {"GRU", 5}},
      {"RNN", {"RNN", 5}},
      {"unfused LSTM",
       {"LSTM",
        5,
        0,
        "forward",
        {{"clip", 1.0F},
         {"activations", functions},
         {"activation_alpha", parameters},
         {"activation_beta", parameters}}}}};
  for (auto [name, layer] : layers) {
    for (const Shape& s : {Shape{3, 1, 1}, {20, 21, 1}, {37, 7, 10}, {140, 3, 2}}) {
      layer.units = s[0];
      cases.push_back(layer_case(name, layer, s[1], s[2]));
    }
  }
  return cases;
}

}  // namespace rondel::cuda
