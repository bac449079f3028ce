// Operators that rescale a tensor by statistics of its rows or channels.
#include <array>
#include <cmath>

#include "onnx/ops/op_table.h"
#include "primitives/activations.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/elementwise.h"
#include "primitives/layer_norm.h"
#include "primitives/movement.h"
#include "primitives/reduction.h"
#include "primitives/softmax.h"

namespace rondel::ops {
namespace {

using kernels::UnaryKind;

template <bool kLogarithm>
Values lower_softmax(OpContext& op) {
  Builder& b = op.b;
  // Before opset 13 a row is everything from the axis on. Since then it is that axis alone.
  const bool one_axis = op.opset() >= 13;
  const Index axis = normal_axis(op.get<Index>("axis", one_axis ? -1 : 1), op.rank(0));
  const Index first_axis = one_axis ? op.rank(0) - 1 : axis;
  const ValueId rows = move_axis(b, op.floats(0), axis, first_axis);
  return {move_axis(b, softmax(b, rows, first_axis, kLogarithm), first_axis, axis)};
}

std::vector<bool> axes_from(Index first, Index rank) {
  std::vector<bool> axes(first, false);
  axes.resize(rank, true);
  return axes;
}

// The marked axes are kept, with extent 1.
ValueId mean_over(Builder& b, ValueId x, const std::vector<bool>& axes) {
  return reshape(b, reduce_sum(b, x, axes, true), with_ones(b.dims(x), axes));
}

struct Moments {
  Moments(Builder& b, ValueId x, const std::vector<bool>& axes)
      : mean(mean_over(b, x, axes)),
        centred(subtract(b, x, mean)),
        variance(mean_over(b, unary(b, {UnaryKind::kSquare}, centred), axes)) {}

  ValueId mean;
  ValueId centred;
  ValueId variance;
};

// Over the axes from `axis` on. The scale and the shift broadcast to x.
ValueId normalise_rows(Builder& b, ValueId x, Index axis, float epsilon, ValueId scale,
                       ValueId shift) {
  const Dims shape = b.dims(x);
  const Dims row = joined(Shape(axis, 1), Dims(shape.begin() + axis, shape.end()));
  const auto in_one_kernel = [&](ValueId gain, ValueId offset) {
    return layer_norm(b, x, axis, epsilon, expand(b, gain, row), expand(b, offset, row));
  };
  const auto same_for_all_rows = [&](ValueId v) {
    return broadcast_shapes(b.dims(v), row).is(row);
  };
  ValueId standard = kAbsent;
  if (b.dtype(x) == DType::kFloat32) {
    if (same_for_all_rows(scale) && same_for_all_rows(shift)) return in_one_kernel(scale, shift);
    standard = in_one_kernel(b.scalar(1), b.scalar(0));
  } else {
    const Moments moments(b, x, axes_from(axis, b.rank(x)));
    standard = multiply(b, moments.centred, inverse_root(b, moments.variance, epsilon));
  }
  return expand(b, add(b, multiply(b, standard, scale), shift), shape);
}

float epsilon_of(const OpContext& op) { return op.get<float>("epsilon", 1e-5F); }

Values lower_layer_norm(OpContext& op) {
  Builder& b = op.b;
  const ValueId x = op.floats(0);
  const ValueId y = normalise_rows(b, x, op.axis(-1), epsilon_of(op), op.floats(1),
                                   op.has(2) ? op.floats(2) : like(b, x, 0));
  if (op.output_count() == 1) return {y};
  const Moments moments(b, x, axes_from(op.axis(-1), op.rank(0)));
  const DType stash = dtype_attribute(op, "stash_type", DType::kFloat32);
  return {y, cast(b, moments.mean, stash),
          cast(b, inverse_root(b, moments.variance, epsilon_of(op)), stash)};
}

Values lower_rms_norm(OpContext& op) {
  Builder& b = op.b;
  const ValueId x = op.floats(0);
  const ValueId power =
      mean_over(b, unary(b, {UnaryKind::kSquare}, x), axes_from(op.axis(-1), op.rank(0)));
  return {multiply(b, multiply(b, x, inverse_root(b, power, epsilon_of(op))), op.floats(1))};
}

// The scale and the shift have `entries`: one for each channel, or for each group.
Values normalise_groups(OpContext& op, Index groups, Index entries) {
  const Dims shape = op.dims(0);
  if (groups < 1 || shape[1].pin() % groups != 0)
    fail(ErrorCode::kInvalidInput, "expected channels in {} equal groups, got shape {}", groups,
         to_string(shape));
  const ValueId x = reshape(op.b, op.floats(0),
                            {shape[0], groups, shape[1] / groups, product(shape, 2, op.rank(0))});
  const auto spread = [&](int input, const char* role) {
    return reshape(op.b, op.floats(input, role, {entries}), {groups, entries / groups, 1});
  };
  return {reshape(
      op.b, normalise_rows(op.b, x, 2, epsilon_of(op), spread(1, "scale"), spread(2, "B")), shape)};
}

Index channels_of(const OpContext& op) { return op.dims(0)[normal_axis(1, op.rank(0))].pin(); }

Values lower_instance_norm(OpContext& op) {
  return normalise_groups(op, channels_of(op), channels_of(op));
}

Values lower_group_norm(OpContext& op) {
  const Index channels = channels_of(op);
  const auto groups = op.required<Index>("num_groups");
  return normalise_groups(op, groups, op.shape(1) == Shape{groups} ? groups : channels);
}

Values lower_lp_norm(OpContext& op) {
  Builder& b = op.b;
  const ValueId x = op.floats(0);
  const std::vector<bool> axes = axis_set({op.axis(-1)}, op.rank(0));
  const ValueId norm =
      reshape(b, lp_norm(b, x, axes, op.get<Index>("p", 2)), with_ones(op.dims(0), axes));
  return {divide(b, x, where(b, equal(b, norm, like(b, x, 0)), like(b, x, 1), norm))};
}

Values lower_mean_variance_norm(OpContext& op) {
  Builder& b = op.b;
  const auto axes = op.get<Shape>("axes", {0, 2, 3});
  const Moments moments(b, op.floats(0),
                        axes.empty() ? axes_from(0, op.rank(0)) : axis_set(axes, op.rank(0)));
  const ValueId deviation = unary(b, {UnaryKind::kSqrt}, moments.variance);
  return {divide(b, moments.centred,
                 add(b, deviation, like(b, deviation, op.get<float>("epsilon", 1e-9F))))};
}

Values lower_batch_norm(OpContext& op) {
  Builder& b = op.b;
  const ValueId x = op.floats(0);
  const Index channels = channels_of(op);
  const Shape column = joined({channels}, Shape(op.rank(0) - 2, 1));
  const auto by_channel = [&](int input, const char* role) {
    return reshape(b, op.floats(input, role, {channels}), column);
  };
  const auto normalise = [&](ValueId mean, ValueId variance) {
    const ValueId gain =
        multiply(b, by_channel(1, "scale"), inverse_root(b, variance, epsilon_of(op)));
    return add(b, multiply(b, x, gain), subtract(b, by_channel(2, "B"), multiply(b, mean, gain)));
  };
  if (!op.flag("training_mode")) return {normalise(by_channel(3, "mean"), by_channel(4, "var"))};

  std::vector<bool> axes(op.rank(0), true);
  axes[1] = false;
  const Moments batch(b, x, axes);
  const auto running = [&](ValueId old, ValueId present) {
    const ValueId kept =
        multiply(b, subtract(b, old, present), like(b, x, op.get<float>("momentum", 0.9F)));
    return reshape(b, add(b, present, kept), {channels});
  };
  return {normalise(batch.mean, batch.variance), running(by_channel(3, "mean"), batch.mean),
          running(by_channel(4, "var"), batch.variance)};
}

constexpr std::array kNormalisationRows{
    OpDef{"BatchNormalization", 5, lower_batch_norm, "epsilon momentum training_mode",
          "Training before opset 14"},
    OpDef{"GroupNormalization", 3, lower_group_norm, "epsilon num_groups stash_type"},
    OpDef{"InstanceNormalization", 3, lower_instance_norm, "epsilon"},
    OpDef{"LayerNormalization", 3, lower_layer_norm, "axis epsilon stash_type"},
    OpDef{"LogSoftmax", 1, lower_softmax<true>, "axis"},
    OpDef{"LpNormalization", 1, lower_lp_norm, "axis p"},
    OpDef{"MeanVarianceNormalization", 1, lower_mean_variance_norm, "axes epsilon"},
    OpDef{"RMSNormalization", 2, lower_rms_norm, "axis epsilon stash_type"},
    OpDef{"Softmax", 1, lower_softmax<false>, "axis"},
};

}  // namespace

std::span<const OpDef> normalisation_operators() { return kNormalisationRows; }

}  // namespace rondel::ops
