// A product that reads its weights where they lie. It serves a row or two times a matrix that is an
// input, as in attention, where packing would cost more than the arithmetic.
#pragma once

#include "kernels/kernels.h"
#include "kernels/tiles.h"
#include "kernels/transpose.h"

namespace rondel::kernels {

// Every output is summed in depth order from its bias, so the bits are those of GemmKernel.
template <class V>
class UnpackedGemmKernel {
 public:
  static void run(const Gemm& g) noexcept {
    for (Index row = 0; row < g.rows; ++row) {
      const RowPlace place = ProductTiles<V>::place_of(g, row);
      const float* a = g.a.data + place.a;
      float* c = g.c.data + place.c;
      Index column = g.columns.begin;
      if (g.column_stride != 1) {
        for (; column < g.columns.end; column += kLanes) from_columns(g, a, c, column);
        continue;
      }
      for (; column + 8 * kLanes <= g.columns.end; column += 8 * kLanes)
        from_rows<8>(g, a, c, column, kLanes);
      for (; column + 2 * kLanes <= g.columns.end; column += 2 * kLanes)
        from_rows<2>(g, a, c, column, kLanes);
      for (; column < g.columns.end; column += kLanes)
        from_rows<1>(g, a, c, column, at_most_lanes(g.columns.end - column));
    }
  }

 private:
  using Vec = typename V::Vec;
  static constexpr Index kLanes = V::kLanes;

  static Index at_most_lanes(Index count) noexcept { return count < kLanes ? count : kLanes; }

  static Vec bias_at(const Gemm& g, Index column) noexcept {
    return g.bias != nullptr ? V::load(g.bias + column) : V::splat(0);
  }

  // Only a single vector may have fewer lanes than all.
  template <int kVectors>
  static void from_rows(const Gemm& g, const float* a, float* c, Index column,
                        Index lanes) noexcept {
    Vec sums[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) sums[v] = bias_at(g, column + v * kLanes);
    for (Index k = 0; k < g.depth; ++k) {
      const float* w = static_cast<const float*>(g.weights) + k * g.depth_stride + column;
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        const Vec weights = kVectors == 1 ? V::load_n(w, lanes) : V::load(w + v * kLanes);
        sums[v] = V::mul_add(V::splat(a[k]), weights, sums[v]);
      }
    }
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) V::store_n(c + column + v * kLanes, sums[v], lanes);
  }

  static void from_columns(const Gemm& g, const float* a, float* c, Index column) noexcept {
    const float* w = static_cast<const float*>(g.weights) + column * g.column_stride;
    const Index lanes = at_most_lanes(g.columns.end - column);
    Vec sum = bias_at(g, column);
    for (Index top = 0; top < g.depth; top += kLanes) {
      const Index count = at_most_lanes(g.depth - top);
      Vec rows[kLanes];
      Square<V>::read_columns({w + top, g.column_stride}, lanes, count, rows);
#pragma GCC unroll 16
      for (Index k = 0; k < kLanes; ++k) {
        if (k < count) sum = V::mul_add(V::splat(a[top + k]), rows[k], sum);
      }
    }
    V::store_n(c + column, sum, lanes);
  }
};

}  // namespace rondel::kernels
