// The product that gives a matrix's gradient from all the rows that went through it.
#pragma once

#include "kernels/kernels.h"

namespace rondel::kernels {

// Both operands are copied a piece at a time, since their rows are often a power of two apart and
// would then share a few cache sets. Each output is summed in row order, a chunk at a time.
template <class V>
class OuterSumKernel {
 public:
  static void run(const OuterSum& s) noexcept {
    float* band = s.scratch;
    float* block = s.scratch + OuterSum::kChunk * OuterSum::kBand;
    for (Index first = 0; first < s.count; first += OuterSum::kChunk) {
      const Index count = least(s.count - first, OuterSum::kChunk);
      for (Index left = s.columns.begin; left < s.columns.end; left += OuterSum::kBlock) {
        const Index columns = least(s.columns.end - left, OuterSum::kBlock);
        pack<kPanel>({s.b.data + first * s.b.stride + left, s.b.stride}, count, columns, block);
        for (Index top = s.rows.begin; top < s.rows.end; top += OuterSum::kBand) {
          const Index rows = least(s.rows.end - top, OuterSum::kBand);
          pack<kHeight>({s.a.data + first * s.a.stride + top, s.a.stride}, count, rows, band);
          for (Index column = 0; column < columns; column += kPanel) {
            for (Index row = 0; row < rows; row += kHeight) {
              tile(band + row * count, block + column * count, count,
                   {s.c + left + column, s.c_rows + top + row, rows - row, columns - column,
                    first > 0});
            }
          }
        }
      }
    }
  }

 private:
  using Vec = typename V::Vec;
  static constexpr Index kHeight = 6;
  static constexpr Index kPanel = 2 * V::kLanes;

  struct Destination {
    float* c;
    const Index* row_starts;
    Index rows;  // Both may be more than a tile has.
    Index columns;
    bool adds;
  };

  static Index least(Index a, Index b) noexcept { return a < b ? a : b; }

  // Into strips of [count, kWidth], padded with zeros.
  template <Index kWidth>
  static void pack(In from, Index count, Index columns, float* to) noexcept {
    const Index whole = columns / kWidth * kWidth;
    // A few rows at a time, so that each strip gets whole cache lines.
    for (Index first = 0; first < count; first += 8) {
      const Index end = least(first + 8, count);
      // The rows are too short and far apart for the processor's own prefetcher.
      for (Index k = first + 16; k < least(first + 24, count); ++k) {
        for (Index at = 0; at < columns; at += 16)
          __builtin_prefetch(from.data + k * from.stride + at);
      }
      for (Index column = 0; column < whole; column += kWidth) {
        for (Index k = first; k < end; ++k) {
          __builtin_memcpy(to + column * count + k * kWidth, from.data + k * from.stride + column,
                           kWidth * sizeof(float));
        }
      }
    }
    for (Index k = 0; k < count && whole < columns; ++k) {
      for (Index i = 0; i < kWidth; ++i) {
        to[whole * count + k * kWidth + i] =
            whole + i < columns ? from.data[k * from.stride + whole + i] : 0;
      }
    }
  }

  [[gnu::noinline]] static void tile(const float* a, const float* b, Index count,
                                     const Destination& to) noexcept {
    for (Index r = 0; r < least(to.rows, kHeight); ++r) {
      if (to.row_starts[r] >= 0) __builtin_prefetch(to.c + to.row_starts[r], 1);
    }
    Vec sums[kHeight][2];
#pragma GCC unroll 6
    for (auto& row : sums) row[0] = row[1] = V::splat(0);
#pragma GCC unroll 2
    for (Index k = 0; k < count; ++k, a += kHeight, b += kPanel) {
      const Vec low = V::load(b);
      const Vec high = V::load(b + V::kLanes);
#pragma GCC unroll 6
      for (Index r = 0; r < kHeight; ++r) {
        const Vec x = V::splat(a[r]);
        sums[r][0] = V::mul_add(x, low, sums[r][0]);
        sums[r][1] = V::mul_add(x, high, sums[r][1]);
      }
    }
    float results[kHeight][kPanel];
#pragma GCC unroll 6
    for (Index r = 0; r < kHeight; ++r) {
      V::store(results[r], sums[r][0]);
      V::store(results[r] + V::kLanes, sums[r][1]);
    }
    for (Index r = 0; r < least(to.rows, kHeight); ++r) {
      if (to.row_starts[r] < 0) continue;
      float* c = to.c + to.row_starts[r];
      Index i = 0;
      for (; i + V::kLanes <= least(to.columns, kPanel); i += V::kLanes) {
        const Vec sum = V::load(results[r] + i);
        V::store(c + i, to.adds ? V::load(c + i) + sum : sum);
      }
      for (; i < least(to.columns, kPanel); ++i)
        c[i] = to.adds ? c[i] + results[r][i] : results[r][i];
    }
  }
};

}  // namespace rondel::kernels
