// Operators that rescale a tensor by statistics of its rows or channels.
#include <array>

#include "ops/arithmetic.h"
#include "ops/cost.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/op_table.h"
#include "ops/reduction.h"

namespace rondel::ops {
namespace {

using kernels::UnaryKind;

class Softmax final : public RowWise {
 public:
  Softmax(Index first_axis, bool logarithm) : RowWise(first_axis), logarithm_(logarithm) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override {
    const auto run = [softmax = target.kernels.softmax, logarithm = logarithm_, count = rows(node),
                      length = columns(node)](const Call& call, Index step) {
      softmax(logarithm, {call.in<float>(0, step), length}, {call.out<float>(0, step), length},
              count, length);
    };
    return {.run = each_step(run), .step_ns = cost::map_ns(node.out().elements(), 20)};
  }

  [[nodiscard]] RowFunction function() const override {
    return {logarithm_ ? RowFunction::Kind::kLogSoftmax : RowFunction::Kind::kSoftmax};
  }

 private:
  bool logarithm_;
};

// Its other inputs are a scale and a shift, each of one row.
class LayerNorm final : public RowWise {
 public:
  LayerNorm(Index first_axis, float epsilon) : RowWise(first_axis), epsilon_(epsilon) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override {
    const auto run = [layer_norm = target.kernels.layer_norm, epsilon = epsilon_,
                      count = rows(node), length = columns(node)](const Call& call, Index step) {
      layer_norm({call.in<float>(1, step), call.in<float>(2, step), epsilon},
                 {call.in<float>(0, step), length}, {call.out<float>(0, step), length}, count,
                 length);
    };
    return {.run = each_step(run), .step_ns = cost::map_ns(node.out().elements(), 10)};
  }

  [[nodiscard]] RowFunction function() const override {
    return {RowFunction::Kind::kLayerNorm, epsilon_};
  }

 private:
  float epsilon_;
};

template <bool kLogarithm>
Values lower_softmax(Site& op) {
  Builder& b = op.b;
  // Before opset 13 a row is everything from the axis on. Since then it is that axis alone.
  const bool one_axis = op.opset() >= 13;
  const Index axis = normal_axis(op.get<Index>("axis", one_axis ? -1 : 1), op.rank(0));
  const Index first_axis = one_axis ? op.rank(0) - 1 : axis;
  const ValueId rows = move_axis(b, op.floats(0), axis, first_axis);
  return {move_axis(b, b.emit(Softmax(first_axis, kLogarithm), {rows}, b.type(rows)), first_axis,
                    axis)};
}

ValueId inverse_deviation(Builder& b, ValueId variance, float epsilon) {
  const ValueId deviation = apply(b, {UnaryKind::kSqrt}, add(b, variance, b.scalar(epsilon)));
  return apply(b, {UnaryKind::kReciprocal}, deviation);
}

Values lower_layer_norm(Site& op) {
  Builder& b = op.b;
  const ValueId x = op.floats(0);
  const Shape shape = op.shape(0);
  const Index axis = normal_axis(op.get<Index>("axis", -1), op.rank(0));
  const auto epsilon = op.get<float>("epsilon", 1e-5F);
  const Shape row = joined(Shape(axis, 1), Shape(shape.begin() + axis, shape.end()));
  const auto normalise = [&](ValueId scale, ValueId shift) {
    return b.emit(LayerNorm(axis, epsilon), {x, expand(b, scale, row), expand(b, shift, row)},
                  b.type(x));
  };
  const ValueId scale = op.floats(1);
  const ValueId shift = op.has(2) ? op.floats(2) : b.scalar(0);
  const auto same_for_all_rows = [&](ValueId v) {
    return broadcast_shapes(b.shape(v), row) == row;
  };
  const ValueId y = same_for_all_rows(scale) && same_for_all_rows(shift)
                        ? normalise(scale, shift)
                        : add(b, multiply(b, normalise(b.scalar(1), b.scalar(0)), scale), shift);
  if (op.output_count() == 1) return {y};

  std::vector<bool> axes(axis, false);
  axes.resize(shape.size(), true);
  const Shape kept =
      joined(Shape(shape.begin(), shape.begin() + axis), Shape(shape.size() - axis, 1));
  const auto mean_of = [&](ValueId v) { return reshape(b, reduce_sum(b, v, axes, true), kept); };
  const ValueId mean = mean_of(x);
  const ValueId variance = mean_of(apply(b, {UnaryKind::kSquare}, subtract(b, x, mean)));
  return {y, mean, inverse_deviation(b, variance, epsilon)};
}

Values lower_batch_norm(Site& op) {
  Builder& b = op.b;
  if (op.flag("training_mode")) fail(ErrorCode::kUnsupported, "training_mode is not supported");
  const Shape shape = op.shape(0);
  const Index channels = shape[normal_axis(1, op.rank(0))];
  const auto by_channel = [&](int input, const char* role) {
    return reshape(b, op.floats(input, role, {channels}),
                   joined({channels}, Shape(shape.size() - 2, 1)));
  };
  const auto epsilon = op.get<float>("epsilon", 1e-5F);
  const ValueId gain =
      multiply(b, by_channel(1, "scale"), inverse_deviation(b, by_channel(4, "var"), epsilon));
  const ValueId shift = subtract(b, by_channel(2, "B"), multiply(b, by_channel(3, "mean"), gain));
  return {add(b, multiply(b, op.floats(0), gain), shift)};
}

constexpr std::array kNormalisationRows{
    OpDef{"BatchNormalization", 5, lower_batch_norm, "epsilon momentum training_mode"},
    OpDef{"LayerNormalization", 3, lower_layer_norm, "axis epsilon stash_type"},
    OpDef{"LogSoftmax", 1, lower_softmax<true>, "axis"},
    OpDef{"Softmax", 1, lower_softmax<false>, "axis"},
};

}  // namespace

std::span<const OpDef> normalisation_operators() { return kNormalisationRows; }

}  // namespace rondel::ops
