#include "onnx/ops/nn/window_attributes.h"

#include <utility>

namespace rondel::ops {
namespace {

// Keeps every product of window sizes far from overflow.
constexpr Index kLargestSetting = 1 << 22;

Shape checked(Shape list, std::string_view name, Index count, Index least) {
  const auto fits = [&](Index value) { return value >= least && value <= kLargestSetting; };
  if (std::ssize(list) != count || !std::ranges::all_of(list, fits)) {
    fail(ErrorCode::kInvalidModel, "expected {} to be {} values from {} to {}, got {}", name, count,
         least, kLargestSetting, to_string(list));
  }
  return list;
}

Shape setting(const OpContext& op, std::string_view name, Index count, Index least) {
  return checked(op.get<Shape>(name, Shape(count, least)), name, count, least);
}

std::string auto_pad(const OpContext& op) {
  auto mode = op.get<std::string>("auto_pad", "NOTSET");
  if (mode != "NOTSET" && mode != "VALID" && mode != "SAME_UPPER" && mode != "SAME_LOWER") {
    fail(ErrorCode::kInvalidModel,
         "expected auto_pad NOTSET, VALID, SAME_UPPER or SAME_LOWER, got {}", quote(mode));
  }
  return mode;
}

// Calls finish(axis, its input, its number among the node's) on each axis as the attributes give
// it, for the extent of its output.
template <class Finish>
SlidingWindow read_axes(const OpContext& op, const Shape& taps, const Dims& shape,
                        const Finish& finish) {
  const Index count = std::ssize(shape) - 2;
  if (count < 1) {
    fail(ErrorCode::kInvalidInput, "expected an input with spatial axes, got shape {}",
         to_string(shape));
  }
  (void)checked(taps, "the kernel's shape", count, 1);
  const Shape strides = setting(op, "strides", count, 1);
  const Shape dilations = setting(op, "dilations", count, 1);
  const Shape pads =
      auto_pad(op) == "NOTSET" ? setting(op, "pads", 2 * count, 0) : Shape(2 * count, 0);
  SlidingWindow window{WindowAxes(count), {}};
  for (Index i = 0; i < count; ++i) {
    WindowAxis& axis = window.axes[i];
    axis = {{.taps = taps[i],
             .stride = strides[i],
             .dilation = dilations[i],
             .pad_front = pads[i],
             .pad_back = pads[count + i]},
            shape[2 + i].present()};
    const Dim output = window.outputs.emplace_back(finish(axis, shape[2 + i], i));
    axis.output = output.present();
    if (output < 1 && (output < 0 || shape[2 + i] > 0)) {
      fail(ErrorCode::kInvalidInput,
           "expected an input that covers a window of {} on axis {}, got shape {}", axis.span(),
           2 + i, to_string(shape));
    }
  }
  return window;
}

void split_padding(WindowAxis& axis, const Dim& padding, bool extra_at_back) {
  const Index total = padding.pin();
  const Index half = total >> 1;  // Rounds down, also where a transposed output is lengthened.
  axis.pad_front = extra_at_back ? half : total - half;
  axis.pad_back = total - axis.pad_front;
}

}  // namespace

SlidingWindow read_window(const OpContext& op, const Shape& taps, const Dims& shape) {
  const std::string mode = auto_pad(op);
  return read_axes(op, taps, shape, [&](WindowAxis& axis, const Dim& input, Index /*number*/) {
    if (mode.starts_with("SAME")) {
      const Dim output = ceil_div(input, axis.stride);
      const Dim reach = (output - 1) * axis.stride + axis.span();
      split_padding(axis, std::max<Dim>(0, reach - input), mode == "SAME_UPPER");
      return output;
    }
    const Dim room = input + axis.pad_front + axis.pad_back - axis.span();
    const bool round_upwards = op.flag("ceil_mode") && mode == "NOTSET";
    const Dim output =
        std::max<Dim>(0, room + axis.stride + (round_upwards ? axis.stride - 1 : 0)) / axis.stride;
    // Rounding up may not add a window that starts in the back padding.
    return round_upwards && (output - 1) * axis.stride >= input + axis.pad_front ? output - 1
                                                                                 : output;
  });
}

SlidingWindow read_transposed_window(const OpContext& op, const Shape& taps) {
  const std::string mode = auto_pad(op);
  const Index count = std::ssize(taps);
  return read_axes(op, taps, op.dims(0), [&](WindowAxis& axis, const Dim& input, Index number) {
    const Dim full =
        (input - 1) * axis.stride + axis.span() + setting(op, "output_padding", count, 0)[number];
    Dim output = full - axis.pad_front - axis.pad_back;
    if (const auto* asked = op.find<Shape>("output_shape")) {
      const Shape spatial(asked->end() - std::min(count, std::ssize(*asked)), asked->end());
      output = checked(spatial, "output_shape", count, 1)[number];
      split_padding(axis, std::max<Dim>(0, full - output), mode == "SAME_UPPER");
    } else if (mode.starts_with("SAME")) {
      output = input * axis.stride;
      split_padding(axis, full - output, mode == "SAME_UPPER");
    }
    axis.spacing = std::exchange(axis.stride, 1);
    axis.pad_front = axis.span() - 1 - axis.pad_front;
    axis.is_transposed = true;
    return output;
  });
}

std::optional<Window> plane_window(const OpContext& op, const WindowAxes& axes) {
  if (op.b.target().for_gradients) return std::nullopt;
  if (axes.size() > 2 || op.b.dtype(op.input(0)) != DType::kFloat32) return std::nullopt;
  return Window{axes.size() == 2 ? axes[0] : WindowAxis{}, axes.back()};
}

Dims windowed_shape(const OpContext& op, const Dim& channels, const SlidingWindow& window) {
  Dims shape = joined({op.dims(0)[0], channels}, window.outputs);
  op.b.check({op.b.dtype(op.input(0)), shape.present()});
  return shape;
}

}  // namespace rondel::ops
