#include <fmt/core.h>

#include "tools/stress/cases/case.h"
#include "tools/stress/rng.h"

namespace rondel::stress {
namespace {

// Every value in a step is [batch, width], and stays near 1 so that rounding errors do not grow.
class RandomNet {
 public:
  RandomNet(std::uint32_t seed, bool backward, const NetStyle& style)
      : b_(seed), backward_(backward), style_(style) {}

  Case build(std::string name) && {
    Value x = b_.feed({steps_, batch_, width_});
    if (style_.is_large) x = add_projection(x);
    for (int nets = b_.pick(1, 2); nets > 0; --nets) {
      if (b_.pick(0, 3) == 0) x = add_built_in_layer(x);
      x = add_step_net(x, b_.pick(0, 5) == 0 ? !backward_ : backward_);
    }
    b_.result(x);
    return b_.finish(std::move(name));
  }

 private:
  static constexpr const char* kRows = "in1";  // The name that add_projection()'s feed gets.

  Value add_projection(Value x) {
    std::vector<std::int32_t> rows(batch_);
    for (std::int32_t& value : rows) value = b_.pick(0, static_cast<int>(steps_));
    b_.feed(Tensor::copy_of({batch_}, rows));
    return b_.op("MatMul", {x, b_.weights({width_, width_}, width_)},
                 {.annotation = scheme_among({Scheme::kSplitByBatch, Scheme::kSplitByLength,
                                              Scheme::kShard, Scheme::kShardByNumber})});
  }

  Annotation scheme_among(std::initializer_list<Scheme> schemes) {
    if (!style_.schemes || rng_.one_in(3)) return {};
    const Scheme scheme = rng_.among(schemes);
    return {.scheme = scheme,
            .count = rng_.pick(0, rng_.among({4, 4, 64})),
            .key = scheme == Scheme::kShard ? kRows : "",
            .length = scheme == Scheme::kSplitByLength && rng_.one_in(2) ? kRows : ""};
  }

  Value add_built_in_layer(Value x) {
    const char* types[] = {"LSTM", "GRU", "RNN"};
    CaseBuilder::Layer layer{types[b_.pick(0, 2)], width_, width_,
                             backward_ ? "reverse" : "forward"};
    if (layer.type == "GRU") layer.attributes["linear_before_reset"] = std::int64_t{b_.pick(0, 1)};
    if (b_.pick(0, 2) == 0) {
      std::vector<std::int32_t> lengths(batch_);
      for (std::int32_t& length : lengths) length = b_.pick(0, static_cast<int>(steps_));
      layer.lengths = b_.feed(Tensor::copy_of({batch_}, lengths));
    }
    layer.annotation =
        scheme_among({Scheme::kSplitByBatch, Scheme::kShard, Scheme::kShardByNumber});
    return b_.recurrent(x, layer);
  }

  Value add_step_net(Value x, bool backward) {
    StepNetBuilder net = b_.step_net({.backward = backward});
    values_ = {net.sequence(x)};
    if (b_.pick(0, 2) == 0) values_.push_back(net.sequence(b_.feed({steps_, batch_, width_})));
    std::vector<State> open;  // One that stays open for a while makes a cycle of several layers.
    for (int layers = b_.pick(1, 5); layers > 0; --layers) {
      if (b_.pick(0, 5) > 0) open.push_back(add_state(net));
      for (int ops = b_.pick(0, 4); ops > 0; --ops) values_.push_back(add_operator(net));
      while (!open.empty() && (layers == 1 || b_.pick(0, 5) > 0)) {
        // A state that takes a value as it is may be a mere delay, with no cycle.
        if (b_.pick(0, 4) > 0) values_.push_back(net.op("Tanh", {net.op("Add", {any(), any()})}));
        net.update(open.back(), values_.back());
        if (b_.pick(0, 1) == 0) b_.result(net.final_value(open.back()));
        open.pop_back();
      }
      if (b_.pick(0, 2) == 0) b_.result(net.collect(any()));
    }
    return net.collect(values_.back());
  }

  State add_state(StepNetBuilder& net) {
    const int history = b_.pick(0, 2) == 0 ? b_.pick(2, 5) : 1;
    const Shape shape{history, batch_, width_};
    const State state =
        net.state(b_.pick(0, 1) == 0 ? b_.feed(shape) : b_.weights(shape, 1), history);
    for (int links = std::min(history, 2); links > 0; --links)
      values_.push_back(net.link(state, b_.pick(0, history - 1)));
    return state;
  }

  // Mostly a recent one.
  Value any() {
    const int last = static_cast<int>(values_.size()) - 1;
    return values_[b_.pick(b_.pick(0, 3) == 0 ? 0 : std::max(0, last - 2), last)];
  }

  Value add_operator(StepNetBuilder& net) {
    const Value x = any();
    const Value y = any();
    const auto pick_of = [&](std::initializer_list<const char*> types) {
      return std::data(types)[b_.pick(0, static_cast<int>(types.size()) - 1)];
    };
    switch (b_.pick(0, 11)) {
      case 0:
      case 1:
        return net.op(
            "MatMul", {x, b_.weights({width_, width_}, width_)},
            {.annotation = scheme_among({Scheme::kSplitByBatch, Scheme::kShardByNumber})});
      case 2:
        return net.op("Softsign", {net.op("Gemm", {x, b_.feed({width_, width_}), y},
                                          {{{"alpha", 0.25F}, {"transB", std::int64_t{1}}}})});
      case 3:
      case 4:
        return net.op(pick_of({"Mul", "Max", "Min"}), {x, y});
      case 5:
        return net.op(pick_of({"Sigmoid", "Relu", "Neg", "Softmax"}), {x});
      case 6:
        return net.op("Mul", {x, b_.feed({batch_, 1})});
      case 7: {
        const std::int64_t start = b_.pick(0, static_cast<int>(width_));
        return net.op(
            "Slice", {net.op("Concat", {x, y}, {{{"axis", std::int64_t{1}}}}), b_.integers({start}),
                      b_.integers({start + width_}), b_.integers({1})});
      }
      case 8:
        return net.op("LayerNormalization", {x, b_.weights({width_}, 2)}, {{{"epsilon", 0.5F}}});
      case 9:
        return net.op("Sub", {x, net.op("ReduceMean", {y, b_.integers({b_.pick(0, 1)})})});
      case 10:
        return net.op("Reshape", {net.op("Transpose", {x}), b_.integers({batch_, width_})});
      default:
        if (b_.pick(0, 2) == 0) return net.op("Tanh", {x}, {.annotation = {.device = "cpu"}});
        return net.op("Where", {net.op("Less", {net.timestep(), b_.integers({steps_ / 2})}), x, y});
    }
  }

  CaseBuilder b_;
  bool backward_;
  NetStyle style_;
  Rng rng_{style_.schemes.value_or(0)};
  std::int64_t steps_ = b_.pick(1, style_.is_large ? 80 : 20);
  std::int64_t batch_ = b_.pick(1, style_.is_large ? 7 : 3);
  std::int64_t width_ = b_.pick(0, style_.is_large ? 1 : 15) == 0
                            ? b_.pick(17, style_.is_large ? 100 : 36)
                            : b_.pick(1, 5);
  std::vector<Value> values_;
};

}  // namespace

Case random_net(std::uint32_t seed, bool backward, const NetStyle& style) {
  return RandomNet(seed, backward, style)
      .build(fmt::format("random net {} {}", seed, backward ? "backwards" : "forwards"));
}

}  // namespace rondel::stress
