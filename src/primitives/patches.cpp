#include "primitives/patches.h"

#include "primitives/movement.h"

namespace rondel::ops {
namespace {

Move fill_move(const Shape& shape) { return {1, {product(shape)}, 0, {0}, 0, {1}}; }

// Puts padding between the elements, so that a transposed window becomes an ordinary one.
ValueId spaced_out(Builder& b, ValueId x, WindowAxes& axes, ValueId padding) {
  const Shape from = b.shape(x);
  Shape to = from;
  for (std::size_t i = 0; i < axes.size(); ++i)
    to[2 + i] = axes[i].input = std::max<Index>(0, (axes[i].input - 1) * axes[i].spacing + 1);
  if (to == from) return x;
  b.check({b.dtype(x), to});
  Shape strides = dense_strides(to);
  for (std::size_t i = 0; i < axes.size(); ++i)
    strides[2 + i] *= from[2 + i] > 1 ? axes[i].spacing : 1;
  return rearrange(b, {x, padding}, {fill_move(to), {0, from, 0, dense_strides(from), 0, strides}},
                   to);
}

}  // namespace

ValueId patches(Builder& b, ValueId x, WindowAxes axes, ValueId padding) {
  constexpr Index kMaxTaps = 1 << 16;
  x = spaced_out(b, x, axes, padding);
  const Shape from = b.shape(x);
  Shape taps;
  Shape outputs;
  for (const WindowAxis& axis : axes) {
    taps.push_back(axis.taps);
    outputs.push_back(axis.output);
  }
  const auto tap_count = static_cast<Index>(byte_size(DType::kUint8, taps));
  if (tap_count > kMaxTaps)
    fail(ErrorCode::kLimitExceeded, "a window of this kind has at most {} taps, got {}", kMaxTaps,
         tap_count);
  const Shape to{from[0], from[1], tap_count,
                 static_cast<Index>(byte_size(DType::kUint8, outputs))};
  b.check({b.dtype(x), to});

  const Shape from_strides = dense_strides(from);
  const Shape tap_strides = dense_strides(taps);
  const Shape output_strides = dense_strides(outputs);
  std::vector<Move> moves{fill_move(to)};
  for (Index tap = 0; tap < tap_count; ++tap) {
    Move move{0,           {from[0] * from[1]},
              0,           {from_strides[1]},
              tap * to[3], joined({to[2] * to[3]}, output_strides)};
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const WindowAxis& axis = axes[i];
      const Index own_tap = tap / tap_strides[i] % axis.taps;
      const Range inside = axis.outputs_inside(own_tap);
      move.extents.push_back(inside.size());
      move.from_strides.push_back(inside.size() > 1 ? axis.stride * from_strides[2 + i] : 0);
      if (inside.size() == 0) break;
      move.from += (inside.begin * axis.stride + own_tap * axis.dilation - axis.pad_front) *
                   from_strides[2 + i];
      move.to += inside.begin * output_strides[i];
    }
    if (product(move.extents) > 0) moves.push_back(std::move(move));
  }
  return rearrange(b, {x, padding}, std::move(moves), to);
}

}  // namespace rondel::ops
