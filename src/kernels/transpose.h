// Transposition through registers.
#pragma once

#include "kernels/kernels.h"

namespace rondel::kernels {

// A square of as many vectors as each has lanes.
template <class V>
struct Square {
  using Vec = typename V::Vec;
  static constexpr int kSide = V::kLanes;

  // Takes `rows` rows of `columns` floats, both at most kSide, and writes kSide vectors to `to`,
  // each a column. What is missing is zero.
  [[gnu::always_inline]] static void read_columns(In x, Index rows, Index columns,
                                                  Vec* to) noexcept {
    Vec v[kSide];
    if (rows == kSide && columns == kSide) {
#pragma GCC unroll 16
      for (int r = 0; r < kSide; ++r) v[r] = V::load(x.data + r * x.stride);
    } else {
#pragma GCC unroll 16
      for (int r = 0; r < kSide; ++r)
        v[r] = r < rows ? V::load_n(x.data + r * x.stride, columns) : V::splat(0);
    }
    // Each round rotates the bits of an element's position by one, until row and column swap.
#pragma GCC unroll 4
    for (int round = 1; round < kSide; round *= 2) {
      Vec next[kSide];
#pragma GCC unroll 8
      for (int r = 0; r < kSide / 2; ++r) {
        next[r] = V::evens(v[2 * r], v[2 * r + 1]);
        next[kSide / 2 + r] = V::odds(v[2 * r], v[2 * r + 1]);
      }
#pragma GCC unroll 16
      for (int r = 0; r < kSide; ++r) v[r] = next[r];
    }
#pragma GCC unroll 16
    for (int r = 0; r < kSide; ++r) to[r] = v[r];
  }

  // Likewise, to memory.
  [[gnu::noinline]] static void transpose_padded(In x, float* y, Index rows,
                                                 Index columns) noexcept {
    Vec v[kSide];
    read_columns(x, rows, columns, v);
#pragma GCC unroll 16
    for (int c = 0; c < kSide; ++c) V::store(y + c * kSide, v[c]);
  }

  // y[c, r] = x[r, c], for at most kSide of each.
  [[gnu::noinline]] static void transpose(In x, Out y, Index rows, Index columns) noexcept {
    Vec v[kSide];
    read_columns(x, rows, columns, v);
    if (rows == kSide && columns == kSide) {
#pragma GCC unroll 16
      for (int c = 0; c < kSide; ++c) V::store(y.data + c * y.stride, v[c]);
    } else {
      for (Index c = 0; c < columns; ++c) V::store_n(y.data + c * y.stride, v[c], rows);
    }
  }
};

template <class V>
class TransposeKernel {
 public:
  [[gnu::noinline]] static void run(const Transposition& t) noexcept {
    for (Index plane = 0; plane < t.planes; ++plane) {
      const In x{t.x.data + plane * t.x_plane_stride, t.x.stride};
      const Out y{t.y.data + plane * t.y_plane_stride, t.y.stride};
      if (kSide > 1 && t.rows == 2 && y.stride == 2) {
        interleave(x, y.data, t.columns);
      } else if (kSide > 1 && t.columns == 2 && x.stride == 2) {
        separate(x.data, y, t.rows);
      } else if (kSide == 1 || at_most_side(t.rows) * at_most_side(t.columns) <= 4 * kSide) {
        one_by_one(x, y, t.rows, t.columns);
      } else {
        by_squares(x, y, t.rows, t.columns);
      }
    }
  }

 private:
  using Vec = typename V::Vec;
  static constexpr Index kSide = V::kLanes;
  // The floats on each side of a block, whose cache lines are all used before they are evicted.
  static constexpr Index kBlock = 64;

  static Index at_most_side(Index count) noexcept { return count < kSide ? count : kSide; }

  static void interleave(In x, float* y, Index columns) noexcept {
    Index c = 0;
    for (; c + kSide <= columns; c += kSide)
      V::store_pairs(y + 2 * c, V::load(x.data + c), V::load(x.data + x.stride + c));
    if (c == columns) return;
    const Index left = columns - c;
    float pairs[2 * kSide];
    V::store_pairs(pairs, V::load_n(x.data + c, left), V::load_n(x.data + x.stride + c, left));
    V::store_n(y + 2 * c, V::load(pairs), at_most_side(2 * left));
    if (2 * left > kSide) V::store_n(y + 2 * c + kSide, V::load(pairs + kSide), 2 * left - kSide);
  }

  static void separate(const float* x, Out y, Index rows) noexcept {
    Index r = 0;
    for (; r + kSide <= rows; r += kSide) {
      const Vec a = V::load(x + 2 * r);
      const Vec b = V::load(x + 2 * r + kSide);
      V::store(y.data + r, V::evens(a, b));
      V::store(y.data + y.stride + r, V::odds(a, b));
    }
    one_by_one({x + 2 * r, 2}, {y.data + r, y.stride}, rows - r, 2);
  }

  // The longer side is the inner loop.
  static void one_by_one(In x, Out y, Index rows, Index columns) noexcept {
    const bool is_tall = rows > columns;
    const Index length = is_tall ? rows : columns;
    const Index x_step = is_tall ? x.stride : 1;
    const Index y_step = is_tall ? 1 : y.stride;
    for (Index first = 0; first < length; first += kBlock) {
      const Index end = first + kBlock < length ? first + kBlock : length;
      for (Index line = 0; line < (is_tall ? columns : rows); ++line) {
        const float* from = x.data + line * (is_tall ? 1 : x.stride);
        float* to = y.data + line * (is_tall ? y.stride : 1);
#pragma GCC unroll 4
        for (Index i = first; i < end; ++i)
          __builtin_memcpy(to + i * y_step, from + i * x_step, sizeof(float));
      }
    }
  }

  static void by_squares(In x, Out y, Index rows, Index columns) noexcept {
    for (Index top = 0; top < rows; top += 4 * kBlock) {
      for (Index c = 0; c < columns; c += kSide) {
        for (Index r = top; r < rows && r < top + 4 * kBlock; r += kSide) {
          Square<V>::transpose({x.data + r * x.stride + c, x.stride},
                               {y.data + c * y.stride + r, y.stride}, at_most_side(rows - r),
                               at_most_side(columns - c));
        }
      }
    }
  }
};

}  // namespace rondel::kernels
