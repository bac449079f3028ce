// The transforms on either side of Winograd's products. Planes are transposed on the way, so that
// the lanes of a vector are channels and no tile is too narrow for one.
#pragma once

#include "kernels/elementwise.h"
#include "kernels/transpose.h"
#include "kernels/windows.h"

namespace rondel::kernels {

template <class V>
class WinogradKernel {
 public:
  static void transform_input(const float* x, const WinogradTiles& tiles) noexcept {
    for_each_run(tiles, kTile, [&](const WinogradTiles& run, Index first_plane) {
      read_run(x + first_plane * run.height * run.width, run);
    });
  }

  static bool transform_output(const WinogradTiles& tiles, const Epilogue& epilogue,
                               float* y) noexcept {
    bool is_finite = true;
    for_each_run(tiles, epilogue.pools ? kTile / 2 : kTile,
                 [&](const WinogradTiles& run, Index first_plane) {
                   const Vec bias = epilogue.bias != nullptr
                                        ? V::load_n(epilogue.bias + first_plane, run.planes)
                                        : V::splat(0);
                   is_finite &=
                       write_run(run, bias, epilogue, y + first_plane * run.height * run.width);
                 });
    return is_finite;
  }

 private:
  using Vec = typename V::Vec;
  static constexpr Index kLanes = V::kLanes;
  static constexpr int kTile = winograd::kTile;
  static constexpr int kPoints = winograd::kPoints;
  static constexpr float kNear = winograd::kNear;
  static constexpr float kFar = winograd::kFar;
  static constexpr Index kLongestRun = 11;  // Its 46 columns fill whole squares.
  // A transposed square may pass the last column.
  static constexpr Index kRowFloats = (kTile * kLongestRun + 2 + kLanes) * kLanes;

  static Index least(Index a, Index b) noexcept { return a < b ? a : b; }
  [[gnu::always_inline]] static Vec scale_add(float scale, Vec x, Vec sum) noexcept {
    return V::mul_add(V::splat(scale), x, sum);
  }

  // Calls f(run, first plane) on pieces of one vector of planes, which fit on the stack.
  template <class F>
  static void for_each_run(const WinogradTiles& tiles, Index tile_width, const F& f) noexcept {
    for (Index plane = 0; plane < tiles.planes; plane += kLanes) {
      WinogradTiles run = tiles;
      run.planes = least(kLanes, tiles.planes - plane);
      for (Index done = 0; done < tiles.count; done += run.count) {
        const Index left = tiles.count - done;
        run.count = left <= kLongestRun ? left : least(8, (left + 1) / 2);
        run.left = tiles.left + done * tile_width;
        run.transformed = tiles.transformed + done * tiles.tile_stride + plane;
        f(run, plane);
      }
    }
  }

  // Six inputs along one axis become a value for each point.
  [[gnu::always_inline]] static void to_points(const Vec* d, Vec* t) noexcept {
    constexpr float kNear2 = kNear * kNear;
    constexpr float kFar2 = kFar * kFar;
    t[0] = scale_add(kNear2 * kFar2, d[0], scale_add(-kNear2 - kFar2, d[2], d[4]));
    t[5] = scale_add(kNear2 * kFar2, d[1], scale_add(-kNear2 - kFar2, d[3], d[5]));
    const Vec near_even = scale_add(-kFar2, d[2], d[4]);
    const Vec near_odd = scale_add(-kFar2, d[1], d[3]);
    t[1] = scale_add(kNear, near_odd, near_even);
    t[2] = scale_add(-kNear, near_odd, near_even);
    const Vec far_even = scale_add(-kNear2, d[2], d[4]);
    const Vec far_odd = scale_add(-kNear2, d[1], d[3]);
    t[3] = scale_add(kFar, far_odd, far_even);
    t[4] = scale_add(-kFar, far_odd, far_even);
  }

  // The products at the six points become four outputs.
  [[gnu::always_inline]] static void from_points(const Vec* m, Vec* y) noexcept {
    const Vec near_even = m[1] + m[2];
    const Vec near_odd = m[1] - m[2];
    const Vec far_even = m[3] + m[4];
    const Vec far_odd = m[3] - m[4];
    y[0] = m[0] + near_even + far_even;
    y[1] = scale_add(kNear, near_odd, V::splat(kFar) * far_odd);
    y[2] = scale_add(kNear * kNear, near_even, V::splat(kFar * kFar) * far_even);
    y[3] = scale_add(kNear * kNear * kNear, near_odd, scale_add(kFar * kFar * kFar, far_odd, m[5]));
  }

  static void read_row(const float* x, const WinogradTiles& run, Index row, float* to) noexcept {
    const Index columns = kTile * run.count + 2;
    const bool is_inside = row >= 0 && row < run.height;
    const Index end = is_inside ? least(columns, run.width - run.left) : 0;
    Index done = 0;
    for (; done < least(columns, -run.left); ++done) V::store(to + done * kLanes, V::splat(0));
    while (done < end) {
      // Columns past the run cost nothing, and a whole square is the faster one.
      const Index count = least(kLanes, run.width - run.left - done);
      Square<V>::transpose_padded({x + row * run.width + run.left + done, run.height * run.width},
                                  to + done * kLanes, run.planes, count);
      done += count;
    }
    for (; done < columns; ++done) V::store(to + done * kLanes, V::splat(0));
  }

  [[gnu::noinline]] static void read_run(const float* x, const WinogradTiles& run) noexcept {
    alignas(64) float rows[kPoints][kRowFloats];
    for (int r = 0; r < kPoints; ++r) read_row(x, run, run.top + r, rows[r]);
    Vec d[kPoints];
    Vec t[kPoints];
    for (Index at = 0; at < (kTile * run.count + 2) * kLanes; at += kLanes) {
#pragma GCC unroll 6
      for (int r = 0; r < kPoints; ++r) d[r] = V::load(rows[r] + at);
      to_points(d, t);
#pragma GCC unroll 6
      for (int r = 0; r < kPoints; ++r) V::store(rows[r] + at, t[r]);
    }
    const Index element_stride = run.element_stride;
    for (int r = 0; r < kPoints; ++r) {
      for (Index tile = 0; tile < run.count; ++tile) {
#pragma GCC unroll 6
        for (int c = 0; c < kPoints; ++c) d[c] = V::load(rows[r] + (kTile * tile + c) * kLanes);
        to_points(d, t);
        float* to = run.transformed + r * kPoints * element_stride + tile * run.tile_stride;
#pragma GCC unroll 6
        for (int c = 0; c < kPoints; ++c) V::store(to + c * element_stride, t[c]);
      }
    }
  }

  [[gnu::noinline]] static bool write_run(const WinogradTiles& run, Vec bias,
                                          const Epilogue& epilogue, float* y) noexcept {
    alignas(64) float rows[kPoints][kRowFloats];
    Vec m[kPoints];
    Vec out[kTile];
    const Index element_stride = run.element_stride;
    for (int r = 0; r < kPoints; ++r) {
      for (Index tile = 0; tile < run.count; ++tile) {
        const float* from = run.transformed + r * kPoints * element_stride + tile * run.tile_stride;
#pragma GCC unroll 6
        for (int c = 0; c < kPoints; ++c) m[c] = V::load(from + c * element_stride);
        from_points(m, out);
#pragma GCC unroll 4
        for (int c = 0; c < kTile; ++c) V::store(rows[r] + (kTile * tile + c) * kLanes, out[c]);
      }
    }
    const Index floats = kTile * run.count * kLanes;
    Vec zero_if_finite = V::splat(0);
    for (Index at = 0; at < floats; at += kLanes) {
#pragma GCC unroll 6
      for (int r = 0; r < kPoints; ++r) m[r] = V::load(rows[r] + at);
      from_points(m, out);
      zero_if_finite = scale_add(0, (out[0] + out[1]) + (out[2] + out[3]), zero_if_finite);
#pragma GCC unroll 4
      for (int r = 0; r < kTile; ++r) V::store(rows[r] + at, out[r] + bias);
    }
    if (epilogue.activation.kind != UnaryKind::kIdentity) {
      Elementwise<V>::unary(epilogue.activation, {rows[0], kRowFloats}, {rows[0], kRowFloats},
                            kTile, floats);
    }
    const Index side = epilogue.pools ? kTile / 2 : kTile;
    const Index columns = least(side * run.count, run.width - run.left);
    for (Index r = 0; r < least(side, run.height - run.top); ++r) {
      if (epilogue.pools) pool_row(rows[2 * r], columns, rows[r]);
      float* to = y + (run.top + r) * run.width + run.left;
      for (Index c = 0; c < columns; c += kLanes) {
        Square<V>::transpose({rows[r] + c * kLanes, kLanes}, {to + c, run.height * run.width},
                             least(kLanes, columns - c), run.planes);
      }
    }
    return V::sum(zero_if_finite) == 0;
  }

  static void pool_row(const float* upper, Index columns, float* to) noexcept {
    const auto pair = [](const float* at) { return larger<V>(V::load(at), V::load(at + kLanes)); };
    for (Index c = 0; c < columns; ++c, upper += 2 * kLanes)
      V::store(to + c * kLanes, larger<V>(pair(upper), pair(upper + kRowFloats)));
  }
};

}  // namespace rondel::kernels
