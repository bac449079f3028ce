#include "primitives/grid_sample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/fail.h"
#include "primitives/cost.h"
#include "primitives/plain.h"

namespace rondel::ops {
namespace {

using Mode = GridSampling::Mode;
using GridPadding = GridSampling::Padding;

constexpr Index kMaxGridAxes = 3;
constexpr Index kMaxGridTaps = 64;  // Four along each of those.

// Keys's cubic convolution with a = -0.75, as in PyTorch, at a distance from 0 to 2.
template <class T>
T cubic_tap(T distance) noexcept {
  constexpr T kA = -0.75;
  return distance <= 1 ? ((kA + 2) * distance - (kA + 3)) * distance * distance + 1
                       : ((kA * distance - 5 * kA) * distance + 8 * kA) * distance - 4 * kA;
}

// The cells that one place reads, and their weights. Those in the zero padding are left out.
template <class T>
class GridTaps {
 public:
  explicit GridTaps(const GridSampling& sampling) : sampling_(sampling) {}

  void locate(const T* coordinates, std::span<const Index> extents) noexcept {
    count_ = 1;
    offsets_[0] = 0;
    weights_[0] = 1;
    for (std::size_t axis = 0; axis < extents.size(); ++axis)
      add_axis(coordinates[extents.size() - 1 - axis], extents[axis]);
  }

  [[nodiscard]] T read(const T* plane) const noexcept {
    T sum = 0;
    for (Index tap = 0; tap < count_; ++tap) sum += weights_[tap] * plane[offsets_[tap]];
    return sum;
  }

 private:
  // Brings a position into the image, unless the padding is zeros.
  [[nodiscard]] T padded(T at, Index extent) const noexcept {
    const auto last = static_cast<T>(extent - 1);
    if (sampling_.padding == GridPadding::kZeros || (at >= 0 && at <= last)) return at;
    if (sampling_.padding == GridPadding::kReflection && extent > 1) {
      const T margin = sampling_.aligns_corners ? 0 : T{0.5};
      const T width = last + 2 * margin;
      const T folded = std::fmod(std::abs(at + margin), 2 * width);
      at = std::min(folded, 2 * width - folded) - margin;
    }
    return std::clamp<T>(at, 0, last);
  }

  void add_axis(T coordinate, Index extent) noexcept {
    const auto size = static_cast<T>(extent);
    T at = sampling_.aligns_corners ? (coordinate + 1) / 2 * (size - 1)
                                    : ((coordinate + 1) * size - 1) / 2;
    if (sampling_.mode != Mode::kCubic) at = padded(at, extent);
    std::array<Index, 4> cells{};
    std::array<T, 4> shares{};
    Index own = 0;
    const auto add = [&](T cell, T share) {
      if (!(cell >= 0 && cell < size)) return;
      cells[own] = std::min(static_cast<Index>(cell), extent - 1);
      shares[own++] = share;
    };
    const T below = std::floor(at);
    if (std::isnan(at)) {
      add(0, at);
    } else if (sampling_.mode == Mode::kNearest) {
      add(std::rint(at), 1);
    } else if (sampling_.mode == Mode::kLinear) {
      add(below, below + 1 - at);
      add(below + 1, at - below);
    } else {
      for (const T step : {T{-1}, T{0}, T{1}, T{2}})
        add(padded(below + step, extent), cubic_tap(std::abs(at - below - step)));
    }
    // From the back, so that each earlier tap is read before it is overwritten.
    for (Index tap = count_ - 1; tap >= 0; --tap) {
      for (Index i = own - 1; i >= 0; --i) {
        offsets_[tap * own + i] = offsets_[tap] * extent + cells[i];
        weights_[tap * own + i] = weights_[tap] * shares[i];
      }
    }
    count_ *= own;
  }

  GridSampling sampling_;
  Index count_ = 0;
  std::array<Index, kMaxGridTaps> offsets_{};
  std::array<T, kMaxGridTaps> weights_{};
};

template <class T>
Kernel compile_grid_sample(const Signature& node, const GridSampling& sampling) {
  const Shape& shape = node.in(0).shape;
  const auto run = [sampling, images = shape[0], channels = shape[1],
                    extents = Shape(shape.begin() + 2, shape.end()),
                    places = product(node.out().shape, 2, node.out().rank())](const Call& call,
                                                                              Index step) {
    const Index plane = product(extents);
    const T* grid = call.in<T>(1, step);
    GridTaps<T> taps(sampling);
    for (Index image = 0; image < images; ++image) {
      const T* from = call.in<T>(0, step) + image * channels * plane;
      T* to = call.out<T>(0, step) + image * channels * places;
      for (Index place = 0; place < places; ++place, grid += extents.size()) {
        taps.locate(grid, extents);
        for (Index channel = 0; channel < channels; ++channel)
          to[channel * places + place] = taps.read(from + channel * plane);
      }
    }
  };
  return {.run = each_step(run), .step_ns = cost::map_ns(node.out().elements(), 200)};
}

}  // namespace

ValueId grid_sample(Builder& b, ValueId x, ValueId grid, const GridSampling& sampling) {
  const Dims shape = b.dims(x);
  const Dims places = b.dims(grid);
  const Index axes = std::ssize(shape) - 2;
  if (axes < 1 || axes > kMaxGridAxes || places.size() != shape.size() || places[0] != shape[0] ||
      places.back() != axes || product(shape, 2, 2 + axes) == 0) {
    fail(ErrorCode::kInvalidInput,
         "expected images of 1 to {} axes with some cells, and a grid for each, got shapes {} and "
         "{}",
         kMaxGridAxes, to_string(shape), to_string(places));
  }
  const auto compile = [sampling](const Signature& node, const Target& /*target*/) {
    return visit_float(node.out().dtype,
                       [&]<class T>(T) { return compile_grid_sample<T>(node, sampling); });
  };
  return b.emit(
      OpaquePrimitive(compile), {x, grid},
      {b.dtype(x), joined(Dims{shape[0], shape[1]}, Dims(places.begin() + 1, places.end() - 1))});
}

}  // namespace rondel::ops
