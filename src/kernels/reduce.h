// Sums, products and extremes along one axis, and where the extremes stand. NaN wins an extreme.
#pragma once

#include "kernels/elementwise.h"
#include "kernels/kernels.h"

namespace rondel::kernels {

// How one of kAdd, kMul, kMin and kMax combines vectors.
template <class V, BinaryKind kKind>
struct Combiner {
  using Vec = typename V::Vec;
  using enum BinaryKind;
  static constexpr float kNeutral = kKind == kAdd   ? 0
                                    : kKind == kMul ? 1
                                    : kKind == kMin ? __builtin_inff()
                                                    : -__builtin_inff();

  [[gnu::always_inline]] static Vec pair(Vec a, Vec b) noexcept {
    if constexpr (kKind == kAdd) return a + b;
    if constexpr (kKind == kMul) return a * b;
    return kKind == kMin ? smaller<V>(a, b) : larger<V>(a, b);
  }

  // Combines a row lane by lane, in four chains to hide the latency. A long row is halved, so that
  // rounding error grows with the logarithm of its length.
  [[gnu::noinline]] static Vec long_row(const float* x, Index count) noexcept {
    if (count > 1024 * V::kLanes)
      return pair(long_row(x, count / 2), long_row(x + count / 2, count - count / 2));
    Vec chains[4] = {V::splat(kNeutral), V::splat(kNeutral), V::splat(kNeutral),
                     V::splat(kNeutral)};
    for (; count >= 4 * V::kLanes; x += 4 * V::kLanes, count -= 4 * V::kLanes) {
#pragma GCC unroll 4
      for (int c = 0; c < 4; ++c) chains[c] = pair(chains[c], V::load(x + c * V::kLanes));
    }
    return pair(pair(pair(chains[0], chains[1]), pair(chains[2], chains[3])), short_row(x, count));
  }

  [[gnu::always_inline]] static Vec short_row(const float* x, Index count) noexcept {
    const Index ragged = count % V::kLanes;
    Vec total = V::keep_n(V::load_n(x, ragged), ragged, V::splat(kNeutral));
    for (Index i = ragged; i < count; i += V::kLanes) total = pair(total, V::load(x + i));
    return total;
  }

  // y[r] = scale · the combination of row r. Each vector of results comes from as many rows, whose
  // lanes are combined pairwise, so no row pays for crossing the lanes alone.
  [[gnu::noinline]] static void rows(In x, float* y, float scale, Index rows,
                                     Index columns) noexcept {
    for (Index first = 0; first < rows; first += V::kLanes) {
      const Index count = rows - first < V::kLanes ? rows - first : V::kLanes;
      const float* from = x.data + first * x.stride;
      Vec v[V::kLanes + 1];
      if (V::kLanes > 1 && columns == 2 && x.stride == 2 && count == V::kLanes) {
        v[0] = pair(V::splat(kNeutral), neighbours(V::load(from), V::load(from + V::kLanes)));
      } else {
        for (Index r = 0; r < count; ++r, from += x.stride)
          v[r] = columns < 16 * V::kLanes ? short_row(from, columns) : long_row(from, columns);
        for (Index left = count, width = V::kLanes; width > 1; width /= 2) {
          v[left] = V::splat(kNeutral);
          left = (left + 1) / 2;
          for (Index r = 0; r < left; ++r) v[r] = neighbours(v[2 * r], v[2 * r + 1]);
        }
      }
      V::store_n(y + first, v[0] * V::splat(scale), count);
    }
  }

  [[gnu::always_inline]] static Vec neighbours(Vec a, Vec b) noexcept {
    return pair(V::evens(a, b), V::odds(a, b));
  }
};

template <class V>
class ReduceKernel {
 public:
  static void reduce(BinaryKind kind, const Slabs& x, float scale, float* y) noexcept {
    if (kind == BinaryKind::kAdd) return reduce_as<BinaryKind::kAdd>(x, scale, y);
    if (kind == BinaryKind::kMul) return reduce_as<BinaryKind::kMul>(x, scale, y);
    if (kind == BinaryKind::kMin) return reduce_as<BinaryKind::kMin>(x, scale, y);
    reduce_as<BinaryKind::kMax>(x, scale, y);
  }

  static void find_extremes(bool largest, const Slabs& x, Index* y) noexcept {
    const float sign = largest ? 1 : -1;
    const float* from = x.data;
    for (Index slab = 0; slab < x.outer; ++slab, from += x.length * x.inner, y += x.inner) {
      if (x.inner == 1) {
        *y = find_in_row(from, x.length, sign);
        continue;
      }
      for (Index first = x.columns.begin; first < x.columns.end; first += kStrip * kLanes)
        find_in_strip(from, x, Strip(x, first), sign, y);
    }
  }

 private:
  using Vec = typename V::Vec;
  static constexpr Index kLanes = V::kLanes;
  static constexpr int kStrip = 4;

  // Neighbouring columns, as vectors. Those that would pass the end move back, and repeat some.
  struct Strip {
    Strip(const Slabs& x, Index first) noexcept
        : lanes(x.columns.end - x.columns.begin < kLanes ? x.columns.end - x.columns.begin
                                                         : kLanes) {
      for (int v = 0; v < kStrip; ++v, first += kLanes)
        at[v] = first + lanes <= x.columns.end ? first : x.columns.end - lanes;
    }

    // Calls f(v, vector) for one row.
    template <class F>
    [[gnu::always_inline]] void read(const float* row, const F& f) const noexcept {
      if (lanes < kLanes) return f(0, V::load_n(row + at[0], lanes));
#pragma GCC unroll 4
      for (int v = 0; v < kStrip; ++v) f(v, V::load(row + at[v]));
    }

    [[nodiscard]] int vectors() const noexcept { return lanes < kLanes ? 1 : kStrip; }

    Index lanes;
    Index at[kStrip];
  };

  template <BinaryKind kKind>
  static void reduce_as(const Slabs& x, float scale, float* y) noexcept {
    if (x.inner == 1)
      return Combiner<V, kKind>::rows({x.data, x.length}, y, scale, x.outer, x.length);
    const float* from = x.data;
    for (Index slab = 0; slab < x.outer; ++slab, from += x.length * x.inner, y += x.inner) {
      for (Index first = x.columns.begin; first < x.columns.end; first += kStrip * kLanes) {
        const Strip strip(x, first);
        Vec totals[kStrip];
        reduce_strip<Combiner<V, kKind>>({from, x.inner}, x.length, strip, totals);
        for (int v = 0; v < strip.vectors(); ++v)
          V::store_n(y + strip.at[v], totals[v] * V::splat(scale), strip.lanes);
      }
    }
  }

  // Many rows are halved, as a long row is.
  template <class Combine>
  [[gnu::noinline]] static void reduce_strip(In x, Index rows, const Strip& strip,
                                             Vec* totals) noexcept {
    if (rows > 256) {
      Vec rest[kStrip];
      reduce_strip<Combine>(x, rows / 2, strip, totals);
      reduce_strip<Combine>({x.data + rows / 2 * x.stride, x.stride}, rows - rows / 2, strip, rest);
      for (int v = 0; v < kStrip; ++v) totals[v] = Combine::pair(totals[v], rest[v]);
      return;
    }
    Vec sums[kStrip];
    for (Vec& sum : sums) sum = V::splat(Combine::kNeutral);
    for (Index row = 0; row < rows; ++row) {
      strip.read(x.data + row * x.stride,
                 [&](int v, Vec value) { sums[v] = Combine::pair(sums[v], value); });
    }
    for (int v = 0; v < kStrip; ++v) totals[v] = sums[v];
  }

  // The largest value that each lane has seen, or NaN, and the position where it first did.
  struct Leader {
    Vec value = V::splat(-__builtin_inff());
    Vec position = V::splat(0);

    [[gnu::always_inline]] void offer(Vec x, Vec at) noexcept {
      position = V::if_less(value, x, at, position);
      value = larger<V>(value, x);
    }
  };

  static Index first_nan(const float* x, Index stride) noexcept {
    Index i = 0;
    while (x[i * stride] == x[i * stride]) ++i;
    return i;
  }

  static Index find_in_row(const float* x, Index length, float sign) noexcept {
    if (length < kLanes || kLanes == 1) {
      Index best = 0;
      float top = sign * x[0];
      bool has_nan = top != top;
      for (Index i = 1; i < length; ++i) {
        const float value = sign * x[i];
        best += (i - best) * static_cast<Index>(value > top);  // A branch here is unpredictable.
        top = value > top ? value : top;
        has_nan |= value != value;
      }
      return has_nan ? first_nan(x, 1) : best;
    }
    static constexpr float kCounting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const Vec lane = V::load(kCounting);
    Leader leader;
    Vec at = lane;
    const Index last = length - kLanes;
    for (Index i = 0; i < last; i += kLanes, at = at + V::splat(kLanes))
      leader.offer(V::load(x + i) * V::splat(sign), at);
    leader.offer(V::load(x + last) * V::splat(sign), lane + V::splat(static_cast<float>(last)));
    if (V::any_less(V::splat(0), V::if_less(leader.value, V::splat(__builtin_inff()), V::splat(0),
                                            V::splat(1)))) {
      // Only an infinity or a NaN leads here.
      for (Index i = 0; i < length; ++i) {
        if (x[i] != x[i]) return i;
      }
    }
    const Vec peak = V::splat(V::largest(leader.value));
    return static_cast<Index>(-V::largest(V::if_less(
        leader.value, peak, V::splat(-__builtin_inff()), V::splat(0) - leader.position)));
  }

  static void find_in_strip(const float* from, const Slabs& x, const Strip& strip, float sign,
                            Index* y) noexcept {
    Leader leaders[kStrip];
    Vec at = V::splat(0);
    for (Index row = 0; row < x.length; ++row, at = at + V::splat(1)) {
      strip.read(from + row * x.inner,
                 [&](int v, Vec value) { leaders[v].offer(value * V::splat(sign), at); });
    }
    float values[kStrip][kLanes];
    float positions[kStrip][kLanes];
#pragma GCC unroll 4
    for (int v = 0; v < kStrip; ++v) {
      V::store(values[v], leaders[v].value);
      V::store(positions[v], leaders[v].position);
    }
    for (int v = 0; v < strip.vectors(); ++v) {
      if (v > 0 && strip.at[v] == strip.at[v - 1]) break;
      for (Index i = 0; i < strip.lanes; ++i) {
        const Index column = strip.at[v] + i;
        y[column] = values[v][i] == values[v][i] ? static_cast<Index>(positions[v][i])
                                                 : first_nan(from + column, x.inner);
      }
    }
  }
};

}  // namespace rondel::kernels
