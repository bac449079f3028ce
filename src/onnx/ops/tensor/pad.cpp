#include <array>
#include <numeric>

#include "onnx/ops/op_table.h"
#include "primitives/cast.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

// Which element of an axis stands at `at`, which may lie outside it, and the way that its
// neighbours follow: for `count` positions, `stride` elements apart.
struct Stretch {
  Index source;
  Index stride;
  Index count;
};

Stretch stretch_at(Index at, Index size, std::string_view mode) {
  if (at >= 0 && at < size) return {at, 1, size - at};
  const auto wrapped = [&](Index period) { return (at % period + period) % period; };
  if (mode == "edge" || size == 1)
    return {at < 0 ? 0 : size - 1, 0, at < 0 ? -at : kMaxTensorBytes};
  if (mode == "wrap") return {wrapped(size), 1, size - wrapped(size)};
  const Index phase = wrapped(2 * (size - 1));  // A reflection goes there and back.
  if (phase < size - 1) return {phase, 1, size - 1 - phase};
  return {2 * (size - 1) - phase, -1, 2 * (size - 1) - phase};
}

// Pads one axis with the tensor's own elements.
ValueId pad_from_self(Builder& b, ValueId x, Index axis, Index before, Index extent,
                      std::string_view mode) {
  constexpr Index kMaxRepeats = 4096;
  const Shape from = b.shape(x);
  const Shape to = with_extent(from, axis, extent);
  if (from[axis] == 0 || (mode != "edge" && from[axis] > 1 && extent > kMaxRepeats * from[axis])) {
    fail(ErrorCode::kInvalidInput, "cannot pad axis {} from {} to {} elements in mode {}", axis,
         from[axis], extent, quote(mode));
  }
  const Shape from_strides = dense_strides(from);
  const Shape to_strides = dense_strides(to);
  std::vector<Move> moves;
  for (Index done = 0; done < extent;) {
    const Stretch stretch = stretch_at(done - before, from[axis], mode);
    const Index count = std::min(stretch.count, extent - done);
    moves.push_back({0, with_extent(from, axis, count), stretch.source * from_strides[axis],
                     with_extent(from_strides, axis, stretch.stride * from_strides[axis]),
                     done * to_strides[axis], to_strides});
    done += count;
  }
  return rearrange(b, {x}, std::move(moves), to);
}

ValueId pad_with_value(Builder& b, ValueId x, ValueId value, const Shape& before, const Shape& to) {
  const Shape from = b.shape(x);
  const Shape strides = dense_strides(to);
  const Index corner = std::inner_product(before.begin(), before.end(), strides.begin(), Index{0});
  return rearrange(
      b, {x, value},
      {{1, {product(to)}, 0, {0}, 0, {1}}, {0, from, 0, dense_strides(from), corner, strides}}, to);
}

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
  const Shape pads = op.opset() < 11 ? op.required<Shape>("pads") : op.known_integers(1);
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (op.has(3)) axes = op.known_integers(3);
  (void)axis_set(axes, rank);
  if (pads.size() != 2 * axes.size()) {
    fail(ErrorCode::kInvalidInput, "expected {} pads, got {}", 2 * axes.size(), to_string(pads));
  }

  Shape before(rank, 0);
  Shape to = op.shape(0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Index axis = normal_axis(axes[i], rank);
    const Index front = std::clamp(pads[i], -kMaxTensorBytes, kMaxTensorBytes);
    const Index back = std::clamp(pads[i + axes.size()], -kMaxTensorBytes, kMaxTensorBytes);
    // A crop may reach through the input, into the padding on its other side.
    const Index first = std::clamp<Index>(-front, 0, to[axis]);
    const Range kept{first, std::clamp(to[axis] + back, first, to[axis])};
    if (to[axis] + front + back < 0) {
      fail(ErrorCode::kInvalidInput, "pads {} remove more than shape {} has", to_string(pads),
           to_string(op.shape(0)));
    }
    x = slice(op.b, x, axis, kept);  // A negative pad crops.
    before[axis] = std::max<Index>(0, front);
    to[axis] += front + back;
  }
  (void)byte_size(op.b.dtype(x), to);

  const auto mode = op.get<std::string>("mode", "constant");
  if (mode == "constant") {
    return {to == op.b.shape(x) ? x : pad_with_value(op.b, x, fill_value(op), before, to)};
  }
  if (mode != "edge" && mode != "reflect" && mode != "wrap") {
    fail(ErrorCode::kInvalidModel, "expected mode constant, edge, reflect or wrap, got {}",
         quote(mode));
  }
  for (Index axis = 0; axis < rank; ++axis) {
    if (to[axis] != op.b.shape(x)[axis])
      x = pad_from_self(op.b, x, axis, before[axis], to[axis], mode);
  }
  return {x};
}

constexpr std::array kPadRows{OpDef{
    "Pad", 4, lower_pad, "mode", "Reflecting or wrapping an axis to over 4,096 times its length"}};

}  // namespace

std::span<const OpDef> pad_operators() { return kPadRows; }

}  // namespace rondel::ops
