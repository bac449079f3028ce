#include <array>
#include <numeric>

#include "onnx/ops/op_table.h"
#include "primitives/cast.h"
#include "primitives/movement.h"
#include "primitives/padding.h"

namespace rondel::ops {
namespace {

ValueId fill_value(OpContext& op) {
  const DType dtype = op.b.dtype(op.input(0));
  if (op.opset() < 11) return like(op.b, op.input(0), op.get<float>("value", 0));
  if (!op.has(2) || product(op.shape(2)) == 0) return zeros(op.b, dtype, {});
  expect_dtype(op.b, op.input(2), dtype);
  return op.input(2);
}

Values lower_pad(OpContext& op) {
  ValueId x = op.input(0);
  const Index rank = op.rank(0);
  const Dims pads = op.opset() < 11 ? Dims(op.required<Shape>("pads")) : op.known_dims(1);
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (op.has(3)) axes = op.known_integers(3);
  (void)axis_set(axes, rank);
  if (pads.size() != 2 * axes.size()) {
    fail(ErrorCode::kInvalidInput, "expected {} pads, got {}", 2 * axes.size(), to_string(pads));
  }

  Dims before(rank);
  Dims to = op.dims(0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Index axis = normal_axis(axes[i], rank);
    const Dim front = std::clamp<Dim>(pads[i], -kMaxTensorBytes, kMaxTensorBytes);
    const Dim back = std::clamp<Dim>(pads[i + axes.size()], -kMaxTensorBytes, kMaxTensorBytes);
    // A crop may reach through the input, into the padding on its other side.
    const Dim first = front >= 0 ? 0 : std::min(0 - front, to[axis]);
    const Dim end = back >= 0 ? to[axis] : std::max(to[axis] + back, first);
    if (to[axis] + front + back < 0) {
      fail(ErrorCode::kInvalidInput, "pads {} remove more than shape {} has", to_string(pads),
           to_string(op.shape(0)));
    }
    x = slice(op.b, x, axis, first, end);  // A negative pad crops.
    before[axis] = std::max<Dim>(front, 0);
    to[axis] = to[axis] + front + back;
  }
  (void)byte_size(op.b.dtype(x), to.present());

  const auto mode = op.get<std::string>("mode", "constant");
  if (mode == "constant") {
    return {to.is(op.b.dims(x)) ? x : pad_with_value(op.b, x, fill_value(op), before, to)};
  }
  if (mode != "edge" && mode != "reflect" && mode != "wrap") {
    fail(ErrorCode::kInvalidModel, "expected mode constant, edge, reflect or wrap, got {}",
         quote(mode));
  }
  for (Index axis = 0; axis < rank; ++axis) {
    if (to[axis] != op.b.dims(x)[axis])
      x = pad_from_self(op.b, x, axis, before[axis], to[axis], mode);
  }
  return {x};
}

constexpr std::array kPadRows{OpDef{
    "Pad", 4, lower_pad, "mode", "Reflecting or wrapping an axis to over 4,096 times its length"}};

}  // namespace

std::span<const OpDef> pad_operators() { return kPadRows; }

}  // namespace rondel::ops
