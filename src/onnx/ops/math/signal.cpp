// Fourier transforms, and the windows and filter banks that go with them. All work in float64.
#include <array>
#include <cmath>
#include <numbers>

#include "onnx/ops/op_table.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/fourier_transform.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

Values lower_dft(OpContext& op) {
  const Index last = normal_axis(-2, op.rank(0));
  const Index asked = op.opset() < 20 ? op.get<Index>("axis", 1)
                      : op.has(2)     ? op.known_integer(2)
                                      : -2;
  const Index axis = normal_axis(asked, op.rank(0));
  if (axis > last)
    fail(ErrorCode::kInvalidInput,
         "the last axis holds the complex parts, so it cannot be transformed");
  const bool inverse = op.flag("inverse");
  const bool one_sided = op.flag("onesided");
  const Dim given = op.dims(0)[axis];
  const Index length = op.has(1)              ? op.known_integer(1)
                       : inverse && one_sided ? 2 * (given.pin() - 1)
                                              : given.pin();
  const ValueId rows = move_axis(op.b, op.floats(0), axis, last);
  return {move_axis(op.b, transform_rows(op.b, rows, length, inverse, one_sided), last, axis)};
}

// From [signals, samples, parts]: [signals, frames, length, parts].
class Frames final : public Movement {
 public:
  explicit Frames(Index hop) : hop_(hop) {}

  [[nodiscard]] std::vector<Move> moves(const Signature& node) const override {
    const Shape from = dense_strides(node.in(0).shape);
    const Shape& framed = node.out().shape;
    return {{0, framed, 0, {from[0], hop_ * from[1], from[1], 1}, 0, dense_strides(framed)}};
  }

  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const override {
    AxisUse use = along_first_input(node, input, axis, axis < 2);
    use.prefers_whole = true;
    use.window = {.taps = node.out().shape[2], .stride = hop_};
    if (axis == 1) use.kind = AxisUse::Kind::kWindowed;
    return use;
  }

 private:
  Index hop_;
};

Values lower_stft(OpContext& op) {
  Builder& b = op.b;
  // PyTorch leaves out the last axis of a real signal.
  const Dims shape = op.rank(0) == 2 ? joined(op.dims(0), {1}) : op.dims(0);
  if (shape.size() != 3)
    fail(ErrorCode::kInvalidInput, "expected a signal with three axes, got shape {}",
         to_string(shape));
  const Index hop = op.known_integer(1);
  const Index length = op.has(3)   ? op.known_integer(3)
                       : op.has(2) ? product(op.shape(2))
                                   : shape[1].pin();
  if (hop < 1 || length < 1 || length > shape[1]) {
    fail(ErrorCode::kInvalidInput,
         "expected a positive step and frames of 1 to {} samples, got {} and {}",
         shape[1].present(), hop, length);
  }
  const Index stride = hop <= shape[1] ? hop : shape[1].pin();
  const Dims framed{shape[0], (shape[1] - length) / stride + 1, length, shape[2]};
  ValueId frames =
      b.emit(Frames(stride), {reshape(b, op.floats(0), shape)}, {b.dtype(op.input(0)), framed});
  if (op.has(2))
    frames = multiply(b, frames, reshape(b, op.floats(2, "window", {length}), {length, 1}));
  return {transform_rows(b, frames, length, false, op.flag("onesided", true))};
}

Values as_output_type(OpContext& op, Tensor table) {
  return {cast(op.b, op.b.constant(std::move(table)),
               dtype_attribute(op, "output_datatype", DType::kFloat32))};
}

Values cosine_window(OpContext& op, double level, double first, double second) {
  const Index size = op.known_integer(0);
  Tensor window = op.b.allocate({DType::kFloat64, {size}});
  const auto period = static_cast<double>(op.flag("periodic", true) ? size : size - 1);
  for (double i = 0; double& value : window.mutable_values<double>()) {
    const double angle = 2 * std::numbers::pi * i++ / period;
    value = level - first * std::cos(angle) + second * std::cos(2 * angle);
  }
  return as_output_type(op, std::move(window));
}

Values lower_mel_weight_matrix(OpContext& op) {
  const Index bands = op.known_integer(0);
  const Index length = op.known_integer(1);
  const auto rate = static_cast<double>(op.known_integer(2));
  const auto mel_of = [&](int input) {
    (void)only_element(op.b, op.input(input));
    return 2595 * std::log10(1 + op.known_numbers(input)[0] / 700);
  };
  const double lowest = mel_of(3);
  const double highest = mel_of(4);
  const Index bins = length / 2 + 1;
  Tensor matrix = op.b.allocate({DType::kFloat64, {bins, bands}});
  const auto edge = [&](Index number) {
    const double mel =
        lowest + (highest - lowest) * static_cast<double>(number) / static_cast<double>(bands + 2);
    const double bin =
        std::floor((static_cast<double>(length) + 1) * 700 * (std::pow(10, mel / 2595) - 1) / rate);
    if (!(bin >= 0 && bin <= static_cast<double>(bins)))
      fail(ErrorCode::kInvalidInput, "expected band edges from 0 to half the sample rate");
    return bin;
  };
  for (Index band = 0; band < bands; ++band) {
    const double low = edge(band);
    const double peak = edge(band + 1);
    const double high = edge(band + 2);
    for (Index bin = 0; bin < bins; ++bin) {
      const auto at = static_cast<double>(bin);
      const double slope = at < peak ? (at - low) / (peak - low) : (high - at) / (high - peak);
      matrix.mutable_values<double>()[bin * bands + band] = at == peak ? 1 : std::max(slope, 0.0);
    }
  }
  return as_output_type(op, std::move(matrix));
}

Values lower_hamming_window(OpContext& op) {
  if (op.opset() < 29) return cosine_window(op, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(op, op.get<float>("alpha", 0.54F), op.get<float>("beta", 0.46F), 0);
}

constexpr std::string_view kWindowAttributes = "output_datatype periodic";
constexpr std::array kSignalRows{
    OpDef{"BlackmanWindow", 1, [](OpContext& op) { return cosine_window(op, 0.42, 0.5, 0.08); },
          kWindowAttributes},
    OpDef{"DFT", 3, lower_dft, "inverse onesided"},
    OpDef{"HammingWindow", 1, lower_hamming_window, "alpha beta output_datatype periodic"},
    OpDef{"HannWindow", 1, [](OpContext& op) { return cosine_window(op, 0.5, 0.5, 0); },
          kWindowAttributes},
    OpDef{"MelWeightMatrix", 5, lower_mel_weight_matrix, "output_datatype"},
    OpDef{"STFT", 4, lower_stft, "onesided"},
};

}  // namespace

std::span<const OpDef> signal_operators() { return kSignalRows; }

}  // namespace rondel::ops
