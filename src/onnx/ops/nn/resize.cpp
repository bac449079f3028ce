// Resize and Upsample, an axis at a time, from tables of sources and weights that the plan holds.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "onnx/ops/op_table.h"
#include "primitives/activations.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/cost.h"
#include "primitives/indexing.h"
#include "primitives/movement.h"
#include "primitives/plain.h"

namespace rondel::ops {
namespace {

enum class Interpolation { kNearest, kLinear, kCubic };
enum class Coordinates {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorch,
  kAlignCorners,
  kAsymmetric,
  kTfNearest,
  kCrop
};
enum class Nearest { kPreferFloor, kPreferCeil, kFloor, kCeil };

struct ResizedAxis {
  Index axis = 0;
  Index from = 0;
  Index to = 0;
  double scale = 1;
  double crop_start = 0;
  double crop_end = 1;
};

// Where output `at` lies in the input. Nearest neighbours are found in float32, as in ONNX Runtime,
// since the rounding decides between two of them.
template <class T>
double source_of(Index at, const ResizedAxis& r, Coordinates mode) {
  const auto x = static_cast<T>(at);
  const auto scale = static_cast<T>(r.scale);
  const auto last = static_cast<T>(r.from - 1);
  const auto to = static_cast<T>(r.to);
  const T half = 0.5;
  switch (mode) {
    case Coordinates::kHalfPixelSymmetric:
      return (last + 1 - to / scale) / 2 + (x + half) / scale - half;
    case Coordinates::kPytorch:
      return r.to > 1 ? (x + half) / scale - half : 0;
    case Coordinates::kAlignCorners:
      return r.to > 1 ? x * last / (to - 1) : 0;
    case Coordinates::kAsymmetric:
      return x / scale;
    case Coordinates::kTfNearest:
      return (x + half) / scale;
    case Coordinates::kCrop:
      return last * (r.crop_start + (r.crop_end - r.crop_start) * (r.to > 1 ? x / (to - 1) : half));
    case Coordinates::kHalfPixel:
      break;
  }
  return (x + half) / scale - half;
}

// Each of `rows` rows of `width` elements is the weighted sum of `taps` rows of x. A weight of zero
// leaves its row out, even an infinite one.
template <class T>
void blend_rows(const T* x, const Index* sources, const T* weights, Index taps, Index rows,
                Index width, T* y) noexcept {
  for (Index row = 0; row < rows; ++row, sources += taps, weights += taps, y += width) {
    if (width == 1) {
      T sum = 0;
      for (Index tap = 0; tap < taps; ++tap) {
        if (weights[tap] != 0) sum += weights[tap] * x[sources[tap]];
      }
      *y = sum;
      continue;
    }
    std::fill_n(y, width, T{0});
    for (Index tap = 0; tap < taps; ++tap) {
      const T weight = weights[tap];
      const T* from = x + sources[tap] * width;
      for (Index i = 0; i < (weight != 0 ? width : 0); ++i) y[i] += weight * from[i];
    }
  }
}

class Resizer {
 public:
  explicit Resizer(OpContext& op)
      : op_(op),
        b_(op.b),
        is_early_(op.opset() < 11 || op.call().name == "Upsample"),
        mode_(static_cast<Interpolation>(op.choice("mode", {"nearest", "linear", "cubic"}))),
        coordinates_(is_early_ ? Coordinates::kAsymmetric
                               : static_cast<Coordinates>(
                                     op.choice("coordinate_transformation_mode",
                                               {"half_pixel", "half_pixel_symmetric",
                                                "pytorch_half_pixel", "align_corners", "asymmetric",
                                                "tf_half_pixel_for_nn", "tf_crop_and_resize"}))) {}

  ValueId run() {
    const DType dtype = b_.dtype(op_.input(0));
    const bool rounds = mode_ != Interpolation::kNearest && kind_of(dtype) != 'f';
    ValueId x = rounds ? cast(b_, op_.input(0), DType::kFloat64) : op_.input(0);
    std::vector<ResizedAxis> axes = read_axes();
    // The last axis is the slow one, so it is resized where the tensor is smallest.
    if (!axes.empty() && axes.back().to > axes.back().from) std::ranges::reverse(axes);
    for (const ResizedAxis& r : axes) {
      b_.check({dtype, with_extent(b_.shape(x), r.axis, r.to)});
      if (r.from == 0 && r.to > 0)
        fail(ErrorCode::kInvalidInput, "cannot resize the empty axis {}", r.axis);
      if (r.scale == 1 && r.from == r.to && r.crop_start == 0 && r.crop_end == 1) continue;
      x = mode_ == Interpolation::kNearest ? pick_nearest(x, r) : interpolate(x, r);
    }
    for (const ResizedAxis& r : axes) {
      if (coordinates_ == Coordinates::kCrop) x = extrapolate(x, r);
    }
    return rounds ? cast(b_, round_to_even(b_, x), dtype) : x;
  }

 private:
  [[nodiscard]] std::vector<double> numbers(int input) const {
    return op_.has(input) ? op_.known_numbers(input) : std::vector<double>{};
  }

  [[nodiscard]] std::vector<ResizedAxis> read_axes() const {
    Shape axes(op_.rank(0));
    std::iota(axes.begin(), axes.end(), 0);
    axes = op_.get<Shape>("axes", axes);
    (void)axis_set(axes, op_.rank(0));
    std::vector<double> scales = numbers(is_early_ ? 1 : 2);
    if (const auto* given = op_.find<std::vector<float>>("scales"))
      scales.assign(given->begin(), given->end());
    const Shape sizes = op_.has(3) ? op_.known_integers(3) : Shape{};
    const std::vector<double> crop =
        coordinates_ == Coordinates::kCrop ? numbers(1) : std::vector<double>{};
    if (std::min(scales.size(), sizes.size()) != 0 || scales.size() + sizes.size() != axes.size() ||
        (!crop.empty() && crop.size() != 2 * axes.size())) {
      fail(ErrorCode::kInvalidInput,
           "expected scales or sizes for {} axes, got {} scales, {} sizes and {} values of roi",
           axes.size(), scales.size(), sizes.size(), crop.size());
    }
    std::vector<ResizedAxis> resized;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      ResizedAxis& r = resized.emplace_back(ResizedAxis{normal_axis(axes[i], op_.rank(0))});
      r.from = op_.shape(0)[r.axis];
      const auto from = static_cast<double>(r.from);
      r.scale =
          !sizes.empty() ? (r.from == 0 ? 1 : static_cast<double>(sizes[i]) / from) : scales[i];
      if (!(r.scale > 0 || (r.scale == 0 && !sizes.empty())) || std::isinf(r.scale))
        fail(ErrorCode::kInvalidInput,
             "expected a positive scale or size on axis {}, got a scale of {}", r.axis, r.scale);
      r.to = !sizes.empty()
                 ? sizes[i]
                 : Convert<Index>{}(static_cast<float>(r.scale) * static_cast<float>(from));
      if (!crop.empty()) r.crop_start = crop[i];
      if (!crop.empty()) r.crop_end = crop[axes.size() + i];
    }
    const int policy =
        op_.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    if (policy == 0 || sizes.empty()) return resized;
    const auto [least, most] = std::ranges::minmax(resized, {}, &ResizedAxis::scale);
    for (ResizedAxis& r : resized) {
      r.scale = policy == 1 ? least.scale : most.scale;
      r.to = Convert<Index>{}(r.scale * static_cast<double>(r.from) + 0.5);
    }
    return resized;
  }

  static Index inside(double position, const ResizedAxis& r) {
    return std::clamp<Index>(Convert<Index>{}(position), 0, r.from - 1);
  }

  ValueId pick_nearest(ValueId x, const ResizedAxis& r) {
    auto rule = static_cast<Nearest>(
        op_.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
    if (is_early_) rule = r.scale < 1 ? Nearest::kCeil : Nearest::kFloor;
    const bool rounds_up = rule == Nearest::kCeil || rule == Nearest::kPreferFloor;
    const double slack = rule == Nearest::kPreferFloor || rule == Nearest::kPreferCeil ? 0.5 : 0;
    Tensor sources = b_.allocate({DType::kInt64, {r.to}});
    for (Index at = 0; Index & source : sources.mutable_values<Index>()) {
      const double exact = source_of<float>(at++, r, coordinates_);
      source = inside(rounds_up ? std::ceil(exact - slack) : std::floor(exact + slack), r);
    }
    return gather(b_, x, r.axis, b_.constant(sources));
  }

  [[nodiscard]] double weight_at(double distance, double a) const {
    const double d = std::abs(distance);
    if (mode_ == Interpolation::kLinear) return std::max(1 - d, 0.0);
    if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
  }

  ValueId interpolate(ValueId x, const ResizedAxis& r) {
    const TensorType result{b_.dtype(x), with_extent(b_.shape(x), r.axis, r.to)};
    if (result.elements() == 0) return zeros(b_, result.dtype, result.shape);
    // Antialiasing widens the filter to cover all that one output stands for.
    const double density = op_.flag("antialias") ? std::min(r.scale, 1.0) : 1;
    const auto reach =
        static_cast<Index>(std::ceil((mode_ == Interpolation::kLinear ? 1 : 2) / density));
    const Index taps = 2 * reach;
    const double a = op_.get<float>("cubic_coeff_a", -0.75F);
    const bool excludes_outside = op_.flag("exclude_outside");
    Tensor sources = b_.allocate({DType::kInt64, {r.to, taps}});
    Tensor weights = b_.allocate({DType::kFloat64, {r.to, taps}});
    for (Index at = 0; at < r.to; ++at) {
      const std::span<double> own = weights.mutable_values<double>().subspan(at * taps, taps);
      const double exact = source_of<double>(at, r, coordinates_);
      for (Index tap = 0; tap < taps; ++tap) {
        const double position = std::floor(exact) + static_cast<double>(tap + 1 - reach);
        const Index source = sources.mutable_values<Index>()[at * taps + tap] = inside(position, r);
        own[tap] = excludes_outside && static_cast<double>(source) != position
                       ? 0
                       : weight_at((position - exact) * density, a);
      }
      const double total = std::accumulate(own.begin(), own.end(), 0.0);
      for (double& weight : own) weight /= total != 0 ? total : 1;
    }
    const Index outer = product(result.shape, 0, r.axis);
    const Index inner = product(result.shape, r.axis + 1, result.rank());
    const OpaquePrimitive blend = visit_float(result.dtype, [&]<class T>(T) {
      const auto run = [=](const Call& call, Index step) {
        T* to = call.out<T>(0, step);
        for (Index slab = 0; slab < outer; ++slab) {
          blend_rows(call.in<T>(0, step) + slab * r.from * inner, call.in<Index>(1), call.in<T>(2),
                     taps, r.to, inner, to + slab * r.to * inner);
        }
      };
      return plain_primitive(run, cost::map_ns(result.elements(), 24) * static_cast<double>(taps));
    });
    return b_.emit(blend, {x, b_.constant(sources), cast(b_, b_.constant(weights), result.dtype)},
                   result);
  }

  ValueId extrapolate(ValueId x, const ResizedAxis& r) {
    Tensor is_outside =
        b_.allocate({DType::kBool, with_extent(Shape(b_.rank(x), 1), r.axis, r.to)});
    for (Index at = 0; at < r.to; ++at) {
      const double exact = source_of<double>(at, r, coordinates_);
      is_outside.mutable_bytes()[at] =
          static_cast<std::byte>(exact < 0 || exact > static_cast<double>(r.from - 1));
    }
    return where(b_, b_.constant(is_outside), like(b_, x, op_.get<float>("extrapolation_value", 0)),
                 x);
  }

  OpContext& op_;
  Builder& b_;
  bool is_early_;
  Interpolation mode_;
  Coordinates coordinates_;
};

Values lower_resize(OpContext& op) { return {Resizer(op).run()}; }

constexpr std::array kResizeRows{
    OpDef{"Resize", 4, lower_resize,
          "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
          "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
    OpDef{"Upsample", 2, lower_resize, "mode"},
};

}  // namespace

std::span<const OpDef> resize_operators() { return kResizeRows; }

}  // namespace rondel::ops
