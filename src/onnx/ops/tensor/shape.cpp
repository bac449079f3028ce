// Operators that read or change a shape and leave the elements where they are.
#include <array>

#include "onnx/ops/op_table.h"
#include "onnx/ops/tensor/random_operators.h"
#include "primitives/cast.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

Values lower_identity(OpContext& op) { return {op.input(0)}; }

Values lower_dropout(OpContext& op) {
  const auto is_set = [](const Tensor& t) {
    return !t.bytes().empty() && t.bytes()[0] != std::byte{};
  };
  if (op.has(2) && is_set(op.b.known(op.input(2))) &&
      !(op.has(1) && op.known_numbers(1) == std::vector{0.0})) {
    return lower_training_dropout(op);
  }
  const ValueId kept = op.opset() < 10 ? like(op.b, op.input(0), 1) : op.b.boolean(true);
  return {op.input(0), op.output_count() > 1 ? expand(op.b, kept, op.dims(0)) : kAbsent};
}

Values lower_shape(OpContext& op) {
  const Dims shape = op.dims(0);
  const Index rank = std::ssize(shape);
  const auto bound = [&](Index at) { return std::clamp<Index>(at < 0 ? at + rank : at, 0, rank); };
  const Index start = bound(op.get<Index>("start", 0));
  const Index end = std::max(start, bound(op.get<Index>("end", rank)));
  return {op.b.integers(Dims(shape.begin() + start, shape.begin() + end))};
}

Values lower_size(OpContext& op) { return {op.b.integer(product(op.dims(0)))}; }

// The product of the extents that are not zero.
Dim product_without_zeros(Dims shape) {
  std::erase(shape, 0);
  return product(shape);
}

Values lower_reshape(OpContext& op) {
  const Dims from = op.dims(0);
  const Dims asked = op.known_dims(1);
  Dims to = asked;
  for (std::size_t axis = 0; axis < std::min(to.size(), from.size()); ++axis) {
    if (to[axis] == 0 && !op.flag("allowzero")) to[axis] = from[axis];
  }
  const auto free = std::ranges::find(to, -1);
  if (free != to.end()) *free = 1;
  (void)byte_size(DType::kUint8, to.present());  // Refuses what is negative or would overflow.
  const Dim fixed = product(to);
  if (free != to.end()) {
    // Any extent would fill an empty shape. Take the one that it has when the empty axes are not,
    // so that [0, 0, -1] joins a layer's directions for an empty sequence too.
    *free =
        fixed > 0 ? product(from) / fixed : product_without_zeros(from) / product_without_zeros(to);
  }
  if (product(to) != product(from)) {
    fail(ErrorCode::kInvalidInput, "expected an input that fills shape {}, got {}",
         to_string(asked), to_string(from));
  }
  return {reshape(op.b, op.input(0), std::move(to))};
}

Values lower_flatten(OpContext& op) {
  const Dims shape = op.dims(0);
  const Index rank = std::ssize(shape);
  const auto asked = op.get<Index>("axis", 1);
  const Index axis = asked == rank ? rank : normal_axis(asked, rank);
  return {reshape(op.b, op.input(0), {product(shape, 0, axis), product(shape, axis, rank)})};
}

Values lower_squeeze(OpContext& op) {
  const Dims from = op.dims(0);
  const Shape axes = op.list("axes", 1).value_or(Shape{});
  const std::vector<bool> listed = axis_set(axes, std::ssize(from));
  Dims to;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (listed[axis] && from[axis] != 1) {
      fail(ErrorCode::kInvalidInput, "expected extent 1 on axis {}, got shape {}", axis,
           to_string(from));
    }
    if (axes.empty() ? from[axis] != 1 : !listed[axis]) to.push_back(from[axis]);
  }
  return {reshape(op.b, op.input(0), std::move(to))};
}

Values lower_unsqueeze(OpContext& op) {
  const Dims from = op.dims(0);
  const Shape axes = op.has(1) ? op.known_integers(1) : op.required<Shape>("axes");
  Dims to;
  auto next = from.begin();
  for (const bool added : axis_set(axes, std::ssize(from) + std::ssize(axes))) {
    to.push_back(added ? Dim(1) : *next++);
  }
  return {reshape(op.b, op.input(0), std::move(to))};
}

constexpr std::array kShapeRows{
    OpDef{"Dropout", kRandomKeyInput + 1, lower_dropout, "seed"},
    OpDef{"Flatten", 1, lower_flatten, "axis"},
    on_sequences({"Identity", 1, lower_identity}),
    OpDef{"Reshape", 2, lower_reshape, "allowzero"},
    OpDef{"Shape", 1, lower_shape, "end start"},
    OpDef{"Size", 1, lower_size},
    OpDef{"Squeeze", 2, lower_squeeze},
    OpDef{"Unsqueeze", 2, lower_unsqueeze},
};

}  // namespace

std::span<const OpDef> shape_operators() { return kShapeRows; }

}  // namespace rondel::ops
