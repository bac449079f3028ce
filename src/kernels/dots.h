// A product with one or two columns, such as the output layer of an audio model.
#pragma once

#include "kernels/kernels.h"
#include "kernels/tiles.h"

namespace rondel::kernels {

template <class V>
struct DotKernel {
  static void run(const Gemm& g) noexcept {
    constexpr Index kLanes = V::kLanes;
    const Index whole = g.depth / kLanes * kLanes;
    const Index rest = g.depth - whole;
    alignas(64) float weights[kMaxDotDepth + kLanes];
    for (Index column = g.columns.begin; column < g.columns.end; ++column) {
      V::store(weights + whole, V::splat(0));
      const float* panel = static_cast<const float*>(g.weights) + column;
      for (Index k = 0; k < g.depth; ++k) weights[k] = panel[k * 2 * kLanes];
      const float bias = g.bias != nullptr ? g.bias[column] : 0;
      for (Index row = 0; row < g.rows; ++row) {
        const RowPlace place = ProductTiles<V>::place_of(g, row);
        const float* a = g.a.data + place.a;
        auto sums = rest > 0 ? V::load_n(a + whole, rest) * V::load(weights + whole) : V::splat(0);
        for (Index k = 0; k < whole; k += kLanes)
          sums = V::mul_add(V::load(a + k), V::load(weights + k), sums);
        g.c.data[place.c + column] = bias + V::sum(sums);
      }
    }
  }
};

}  // namespace rondel::kernels
