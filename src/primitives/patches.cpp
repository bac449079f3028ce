#include "primitives/patches.h"

#include <algorithm>

#include "primitives/movement.h"

namespace rondel::ops {
namespace {

// Its inputs are x and the padding, and its output is [images, channels, taps, outputs...].
class Patches final : public Movement {
 public:
  explicit Patches(WindowAxes axes) : axes_(std::move(axes)) {}

  [[nodiscard]] std::vector<Move> moves(const Signature& node) const override {
    const Shape& from = node.in(0).shape;
    const Shape& to = node.out().shape;
    const Shape from_strides = dense_strides(from);
    const Shape to_strides = dense_strides(to);
    std::vector<Move> moves{{1, {product(to)}, 0, {0}, 0, {1}}};
    for (Index tap = 0; tap < to[2]; ++tap) {
      Move move{0, {from[0] * from[1]}, 0, {from_strides[1]}, tap * to_strides[2], {to_strides[1]}};
      Index later_taps = to[2];
      for (std::size_t i = 0; i < axes_.size(); ++i) {
        WindowAxis axis = axes_[i];
        axis.input = from[2 + i];
        axis.output = to[3 + i];
        later_taps /= axis.taps;
        const Index own_tap = tap / later_taps % axis.taps;
        const Index shift = own_tap * axis.dilation - axis.pad_front;
        const bool is_spaced = axis.spacing > 1;
        const Range run = is_spaced ? axis.inputs_read(own_tap) : axis.outputs_inside(own_tap);
        move.extents.push_back(run.size());
        move.from_strides.push_back(run.size() > 1 ? axis.stride * from_strides[2 + i] : 0);
        move.to_strides.push_back((run.size() > 1 ? axis.spacing : 1) * to_strides[3 + i]);
        if (run.size() == 0) break;
        move.from +=
            (is_spaced ? run.begin : run.begin * axis.stride + shift) * from_strides[2 + i];
        move.to += (is_spaced ? run.begin * axis.spacing - shift : run.begin) * to_strides[3 + i];
      }
      if (product(move.extents) > 0) moves.push_back(std::move(move));
    }
    return moves;
  }

  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const override {
    AxisUse use = along_window(node, input, axis, axes_);
    if (axis >= 2) ++use.output;
    return use;
  }

 private:
  WindowAxes axes_;
};

// Its inputs are x and a zero, and its output is [images, outputs..., channels · taps].
class WindowRows final : public Movement {
 public:
  explicit WindowRows(const Window& window) : window_(window) {}

  [[nodiscard]] std::vector<Move> moves(const Signature& node) const override {
    const Shape& shape = node.in(0).shape;
    auto [down, across] = window_;
    across.input = shape.back();
    across.output = node.out().shape.end()[-2];
    if (shape.size() == 4) {
      down.input = shape[2];
      down.output = node.out().shape[1];
    }
    return moves_for(shape, down, across);
  }

  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const override {
    return along_window(node, axis == 0 ? input : -1, axis, window_);
  }

 private:
  static std::vector<Move> moves_for(const Shape& shape, const WindowAxis& down,
                                     const WindowAxis& across) {
    const Index images = shape[0];
    const Index channels = shape[1];
    const Index plane = down.input * across.input;
    const Index depth = channels * down.taps * across.taps;
    const Index positions = down.output * across.output;
    // The taps of one output that fall inside the input, and where the first of them reads.
    const auto inside = [](const WindowAxis& axis, Index at) {
      const Range taps = axis.taps_within(at, 0, axis.input);
      return std::pair(taps, at * axis.stride + taps.begin * axis.dilation - axis.pad_front);
    };
    std::vector<Move> moves;
    Index covered = 0;
    for (Index position = 0; position < positions; ++position) {
      const auto [rows, top] = inside(down, position / across.output);
      const auto [columns, left] = inside(across, position % across.output);
      moves.push_back({0,
                       {images, channels, rows.size(), columns.size()},
                       top * across.input + left,
                       {channels * plane, plane, down.dilation * across.input, across.dilation},
                       position * depth + rows.begin * across.taps + columns.begin,
                       {positions * depth, down.taps * across.taps, across.taps, 1}});
      covered += channels * rows.size() * columns.size();
    }
    if (covered < positions * depth)
      moves.insert(moves.begin(), {1, {images * positions * depth}, 0, {0}, 0, {1}});
    return moves;
  }

  Window window_;
};

}  // namespace

ValueId patches(Builder& b, ValueId x, WindowAxes axes, const Dims& outputs, ValueId padding) {
  constexpr Index kMaxTaps = 1 << 16;
  Shape taps;
  for (const WindowAxis& axis : axes) taps.push_back(axis.taps);
  const auto tap_count = static_cast<Index>(byte_size(DType::kUint8, taps));
  if (tap_count > kMaxTaps)
    fail(ErrorCode::kLimitExceeded, "a window of this kind has at most {} taps, got {}", kMaxTaps,
         tap_count);
  const Dims front{b.dims(x)[0], b.dims(x)[1], tap_count};
  const ValueId taken =
      b.emit(Patches(std::move(axes)), {x, padding}, {b.dtype(x), joined(front, outputs)});
  return reshape(b, taken, joined(front, {product(outputs)}));
}

ValueId window_rows(Builder& b, ValueId x, const Window& window, const Dims& outputs) {
  const Dim images = b.dims(x)[0];
  const Index depth = b.dims(x)[1].pin() * window[0].taps * window[1].taps;
  const ValueId rows = b.emit(WindowRows(window), {x, b.scalar(0)},
                              {DType::kFloat32, joined(with_axis(outputs, 0, images), {depth})});
  return reshape(b, rows, {images, product(outputs), depth});
}

}  // namespace rondel::ops
