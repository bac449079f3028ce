// Pooling in two passes over a band of rows: down the columns, and then along the padded results.
#pragma once

#include "kernels/elementwise.h"
#include "kernels/reduce.h"
#include "kernels/transpose.h"
#include "kernels/windows.h"

namespace rondel::kernels {

template <class V>
class PoolKernel {
 public:
  static void run(const Pooling& p) noexcept {
    if (p.row_counts == nullptr) return run_as<Combiner<V, BinaryKind::kMax>>(p);
    run_as<Combiner<V, BinaryKind::kAdd>>(p);
  }

  static void max_of_squares(In x, Out y, Index rows, Index columns) noexcept {
    using Max = Combiner<V, BinaryKind::kMax>;
    for (Index row = 0; row < rows; ++row) {
      const float* upper = x.data + 2 * row * x.stride;
      const auto down = [&](Index at, Index lanes) {
        return Max::pair(V::load_n(upper + at, lanes), V::load_n(upper + x.stride + at, lanes));
      };
      float* to = y.data + row * y.stride;
      Index c = 0;
      for (; c + kLanes <= columns; c += kLanes)
        V::store(to + c, Max::neighbours(down(2 * c, kLanes), down(2 * c + kLanes, kLanes)));
      if (const Index left = 2 * (columns - c); left > 0) {
        const Vec low = down(2 * c, left < kLanes ? left : kLanes);
        const Vec high = left > kLanes ? down(2 * c + kLanes, left - kLanes) : low;
        V::store_n(to + c, Max::neighbours(low, high), left / 2);
      }
    }
  }

 private:
  using Vec = typename V::Vec;
  static constexpr Index kLanes = V::kLanes;

  template <class Combine>
  static void run_as(const Pooling& p) noexcept {
    for (Index i = 0; i < p.band * p.pitch; i += kLanes)
      V::store(p.scratch + i, V::splat(Combine::kNeutral));
    const float* plane = p.x;
    float* y = p.y;
    Index row = 0;
    for (Index left = p.planes * p.down.output; left > 0; left -= p.band) {
      const Index count = left < p.band ? left : p.band;
      Index finished = row;
      for (Index i = 0; i < count; ++i) {
        pool_down<Combine>(p, plane, row, p.scratch + i * p.pitch + p.across.pad_front);
        if (++row < p.down.output) continue;
        row = 0;
        plane += p.down.input * p.across.input;
      }
      for (Index i = 0; i < count; ++i, y += p.across.output) {
        pool_across<Combine>(p, p.scratch + i * p.pitch, finished, y);
        if (++finished == p.down.output) finished = 0;
      }
    }
  }

  template <class Combine>
  [[gnu::flatten]] static void pool_down(const Pooling& p, const float* plane, Index row,
                                         float* to) noexcept {
    const SlidingAxis& down = p.down;
    Index first = row * down.stride - down.pad_front;
    Index taps = down.taps;
    if (first < 0) {
      const Index above = (down.dilation - 1 - first) / down.dilation;
      first += above * down.dilation;
      taps -= above;
    }
    if (first + (taps - 1) * down.dilation >= down.input)
      taps = (down.input - first + down.dilation - 1) / down.dilation;
    const Index width = p.across.input;
    if (taps <= 0) return map_row<V>(to, width, [](auto) { return V::splat(Combine::kNeutral); });
    const float* from = plane + first * width;
    const Index next = down.dilation * width;
    map_row<V>(to, width, [=](auto fetch) {
      Vec total = fetch(from);
      for (Index tap = 1; tap < taps; ++tap) total = Combine::pair(total, fetch(from + tap * next));
      return total;
    });
  }

  template <class Combine>
  [[gnu::flatten]] static void pool_across(const Pooling& p, const float* padded, Index row,
                                           float* y) noexcept {
    const auto [input, output, taps, stride, dilation, pad_front] = p.across;
    const auto window = [taps = taps, dilation = dilation](const float* from) {
      Vec total = V::load(from);
      for (Index tap = 1; tap < taps; ++tap)
        total = Combine::pair(total, V::load(from + tap * dilation));
      return total;
    };
    const auto write = [&, output = output](const auto& result) {
      const float* counts = p.column_counts;
      const Vec rows = V::splat(counts != nullptr ? p.row_counts[row] : 1);
      for (Index o = 0; o < output; o += kLanes) {
        Vec value = result(o);
        if (counts != nullptr) value = value / (rows * V::load(counts + o));
        o + kLanes <= output ? V::store(y + o, value) : V::store_n(y + o, value, output - o);
      }
    };
    if (stride == 1) return write([&](Index o) { return window(padded + o); });
    if (stride == 2) {
      return write([&](Index o) {
        return V::evens(window(padded + 2 * o), window(padded + 2 * o + kLanes));
      });
    }
    if (dilation == 1 && stride > 3 && taps <= kLanes / 2) {
      return write([&, output = output, taps = taps, stride = stride](Index o) {
        Vec by_tap[kLanes];
        Square<V>::read_columns({padded + o * stride, stride},
                                output - o < kLanes ? output - o : kLanes, taps, by_tap);
        Vec total = by_tap[0];
#pragma GCC unroll 8
        for (Index tap = 1; tap < kLanes / 2; ++tap) {
          if (tap < taps) total = Combine::pair(total, by_tap[tap]);
        }
        return total;
      });
    }
    float* results = p.scratch + p.band * p.pitch;
    if (dilation == 1 && taps * stride > 3 * kLanes) {
      Combine::rows({padded, stride}, y, 1, output, taps);
    } else {  // Every window is worked out, and those between the strides are dropped.
      for (Index at = 0; at <= (output - 1) * stride; at += kLanes)
        V::store(results + at, window(padded + at));
#pragma GCC unroll 4
      for (Index o = 0; o < output; ++o) y[o] = results[o * stride];
    }
    if (p.column_counts == nullptr) return;
    write([y, output = output](Index o) {
      return V::load_n(y + o, output - o < kLanes ? output - o : kLanes);
    });
  }
};

}  // namespace rondel::kernels
