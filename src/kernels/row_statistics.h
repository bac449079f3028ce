// Kernels that need a sum over each row.
#pragma once

#include "kernels/elementwise.h"
#include "kernels/kernels.h"
#include "kernels/transpose.h"
#include "kernels/vector_math.h"

namespace rondel::kernels {

template <class V>
class RowStatistics {
 public:
  [[gnu::flatten]] static void softmax(bool logarithm, In x, Out y, Index rows,
                                       Index columns) noexcept {
    if (columns <= kMaxShortRow) return softmax_of_short_rows(logarithm, x, y, rows, columns);
    for (Index row = 0; row < rows; ++row) {
      const float* from = x.data + row * x.stride;
      float* to = y.data + row * y.stride;
      const Vec peak = V::splat(V::largest(fold(
          from, columns, -__builtin_inff(), [](Vec v) { return v; },
          [](Vec a, Vec b) { return V::at_least(a, b); })));
      const auto weight = [=](Vec v) { return VectorMath<V>::exp(v - peak); };
      if (logarithm) {
        // Where one element stands out, the others are added up apart from its 1, which would round
        // them.
        const float total = sum(from, columns, weight);
        const auto others = [=](Vec v) { return V::if_less(v, peak, weight(v), V::splat(0)); };
        const Vec shift = V::splat(total < 1.125F ? __builtin_log1pf(sum(from, columns, others))
                                                  : __builtin_logf(total));
        map_row<V>(to, columns, [=](auto fetch) { return fetch(from) - peak - shift; });
      } else {
        map_row<V>(to, columns, [=](auto fetch) { return weight(fetch(from)); });
        const Vec scale = V::splat(1 / sum(to, columns, [](Vec v) { return v; }));
        map_row<V>(to, columns, [=](auto fetch) { return fetch(to) * scale; });
      }
    }
  }

  // The variance takes its own pass: from a sum of squares, a large mean would cancel it away.
  [[gnu::flatten]] static void layer_norm(const LayerNorm& norm, In x, Out y, Index rows,
                                          Index columns) noexcept {
    const auto count = static_cast<float>(columns);
    for (Index row = 0; row < rows; ++row) {
      const float* from = x.data + row * x.stride;
      const Vec mean = V::splat(sum(from, columns, [](Vec v) { return v; }) / count);
      const float spread = sum(from, columns, [=](Vec v) { return (v - mean) * (v - mean); });
      const Vec gain = V::splat(1 / __builtin_sqrtf(spread / count + norm.epsilon));
      map_row<V>(y.data + row * y.stride, columns, [=](auto fetch) {
        return V::mul_add((fetch(from) - mean) * gain, fetch(norm.scale), fetch(norm.shift));
      });
    }
  }

 private:
  using Vec = typename V::Vec;
  static constexpr Index kMaxShortRow = 16;

  // Each lane has a row of its own.
  [[gnu::noinline]] static void softmax_of_short_rows(bool logarithm, In x, Out y, Index rows,
                                                      Index columns) noexcept {
    float block[kMaxShortRow][V::kLanes] = {};
    for (Index first = 0; first < rows; first += V::kLanes) {
      const Index count = rows - first < V::kLanes ? rows - first : V::kLanes;
      TransposeKernel<V>::run(
          {{x.data + first * x.stride, x.stride}, {&block[0][0], V::kLanes}, count, columns});
      Vec peak = V::load(block[0]);
      for (Index c = 1; c < columns; ++c) peak = V::at_least(peak, V::load(block[c]));
      Vec below = V::splat(0);
      Vec level = V::splat(-1);
      for (Index c = 0; c < columns; ++c) {
        const Vec shifted = V::load(block[c]) - peak;
        const Vec weight = VectorMath<V>::exp(shifted);
        below = below + V::if_less(shifted, V::splat(0), weight, V::splat(0));
        level = level + V::if_less(shifted, V::splat(0), V::splat(0), weight);
        V::store(block[c], logarithm ? shifted : weight);
      }
      const Vec one = V::splat(1);
      const Vec others = below + level;  // The sum of all weights but one of those that are 1.
      const Vec total = one + others;
      // The quotient restores what the addition of 1 has rounded away.
      const Vec term =
          logarithm
              ? V::if_less(one, total, VectorMath<V>::log(total) * (others / (total - one)), others)
              : one / total;
      for (Index c = 0; c < columns; ++c)
        V::store(block[c], logarithm ? V::load(block[c]) - term : V::load(block[c]) * term);
      TransposeKernel<V>::run(
          {{&block[0][0], V::kLanes}, {y.data + first * y.stride, y.stride}, columns, count});
    }
  }

  // Combines f(x) lane by lane, in four chains to hide the latency.
  template <class F, class Combine>
  static Vec fold(const float* x, Index count, float neutral, const F& f, const Combine& combine) {
    const Vec none = V::splat(neutral);
    Vec chains[4] = {none, none, none, none};
    Index i = 0;
    for (; i + 4 * V::kLanes <= count; i += 4 * V::kLanes) {
#pragma GCC unroll 4
      for (int c = 0; c < 4; ++c) chains[c] = combine(chains[c], f(V::load(x + i + c * V::kLanes)));
    }
    Vec total = combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
    for (; i + V::kLanes <= count; i += V::kLanes) total = combine(total, f(V::load(x + i)));
    if (i == count) return total;
    return combine(total, V::keep_n(f(V::load_n(x + i, count - i)), count - i, none));
  }

  // Halves long rows, so that rounding error grows with the logarithm of their length.
  template <class F>
  static float sum(const float* x, Index count, const F& f) {
    constexpr Index kLongest = 1024 * V::kLanes;
    if (count > kLongest) return sum(x, count / 2, f) + sum(x + count / 2, count - count / 2, f);
    return V::sum(fold(x, count, 0, f, [](Vec a, Vec b) { return a + b; }));
  }
};

}  // namespace rondel::kernels
