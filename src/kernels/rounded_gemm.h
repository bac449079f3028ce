// Matrix products on weights of int8 or int16. Each row of `a` is rounded to as many bits, and the
// sums are exact integers, so no tiling changes a bit.
#pragma once

#include "kernels/kernels.h"
#include "kernels/tiles.h"

namespace rondel::kernels {

template <class V, Precision kPrecision>
class RoundedGemmKernel {
 public:
  static void run(const Gemm& g) noexcept {
    Band band;  // NOLINT(cppcoreguidelines-pro-type-member-init): filled a row at a time.
    band.gemm = &g;
    band.words = (g.depth * kLevelBytes + 3) / 4;
    // Rows are a cache line longer than they need be, so that they do not share a cache set.
    band.stride_bytes = (g.depth * kLevelBytes + 63) / 64 * 64 + 64;
    Index most = kMaxHeight;
    if (g.rows > most) most = kBandBytes / band.stride_bytes / kMaxHeight * kMaxHeight;
    if (most > kBandRows) most = kBandRows;
    for (band.first_row = 0; band.first_row < g.rows;) {
      const Index rows = Tiles::next_piece(g.rows - band.first_row, most);
      for (Index r = 0; r < rows; ++r)
        kLevelBytes == 1 ? round_row(band, r) : round_wide_row(band, r);
      Tiles::template cover<RoundedGemmKernel>(g, band, 0, rows);
      band.first_row += rows;
    }
  }

 private:
  friend TileTable<RoundedGemmKernel>;
  friend ProductTiles<V>;
  using Tiles = ProductTiles<V>;
  using Vec = typename V::Vec;
  using Ints = typename V::Ints;

  static constexpr Index kPanel = Tiles::kPanel;
  static constexpr Index kLevelBytes = kPrecision == Precision::kInt8 ? 1 : 2;
  static constexpr int kMaxHeight = 4;
  static constexpr Index kBandRows = 64;
  static constexpr Index kBandBytes = kMaxHeight * (kMaxInt8Depth + 64);

  // Some rows of `a`, each as least + unit · level.
  struct Band {
    const Gemm* gemm;
    Index first_row;
    Index words;  // Of four bytes, in a row.
    Index stride_bytes;
    float least[kBandRows];
    float unit[kBandRows];
    alignas(64) std::uint8_t levels[kBandBytes];
  };
  using Tile = void (*)(const Band&, Index row, Index column) noexcept;

  // A dot product needs more spare registers than an FMA does.
  static constexpr int width_for(int rows) {
    const int panels = V::kAccumulators / (3 * rows);
    return panels < 4 ? panels : 4;
  }

  // To 256 levels between its least and its greatest value.
  [[gnu::flatten]] static void round_row(Band& band, Index r) noexcept {
    const Gemm& g = *band.gemm;
    const float* a = g.a.data + Tiles::place_of(g, band.first_row + r).a;
    const Index whole = g.depth / V::kLanes * V::kLanes;
    const Vec zero = V::splat(0);
    const Vec tail = whole < g.depth ? V::load_n(a + whole, g.depth - whole) : zero;
    // The range always holds zero. `poison` is NaN if any value is not finite, and so is the
    // result.
    Vec low = V::at_most(tail, zero);
    Vec high = V::at_least(tail, zero);
    Vec poison = tail * zero;
    for (Index k = 0; k < whole; k += V::kLanes) {
      const Vec x = V::load(a + k);
      low = V::at_most(low, x);
      high = V::at_least(high, x);
      poison = V::if_nan(poison, x * zero);
    }
    // Scaled before they are subtracted, so that the range cannot overflow.
    const float least = -V::largest(zero - low);
    const float unit = V::largest(high) * (1.0F / 255) - least * (1.0F / 255);
    const float per_unit = unit > 1e-36F ? 1 / unit : 0;
    band.least[r] = least + V::kLevelOffset * unit + V::sum(poison);
    band.unit[r] = unit;

    std::uint8_t* levels = band.levels + r * band.stride_bytes;
    __builtin_memset(levels + 4 * (band.words - 1), 0, 4);
    const Vec gain = V::splat(per_unit);
    const Vec shift = V::splat(-least * per_unit);
    for (Index k = 0; k < whole; k += V::kLanes) {
      V::store_levels(levels + k, V::mul_add(V::load(a + k), gain, shift));
    }
    if (whole < g.depth) V::store_levels(levels + whole, V::mul_add(tail, gain, shift));
  }

  // To a fixed length, so that no sum overflows. That keeps about as many bits as f16 has.
  [[gnu::flatten]] static void round_wide_row(Band& band, Index r) noexcept {
    const Gemm& g = *band.gemm;
    const float* a = g.a.data + Tiles::place_of(g, band.first_row + r).a;
    const Index whole = g.depth / V::kLanes * V::kLanes;
    const Vec tail = whole < g.depth ? V::load_n(a + whole, g.depth - whole) : V::splat(0);
    const auto sum_of_squares = [&](float factor) {
      const Vec by = V::splat(factor);
      Vec sums = (tail * by) * (tail * by);
      for (Index k = 0; k < whole; k += V::kLanes) {
        const Vec x = V::load(a + k) * by;
        sums = V::mul_add(x, x, sums);
      }
      return V::sum(sums);
    };
    // Squares of very large or very small numbers would leave the range of a float.
    float factor = 1;
    float squares = sum_of_squares(factor);
    if (!(squares > 0x1p-80F && squares < 0x1p80F)) {
      factor = squares < 1 ? 0x1p80F : 0x1p-80F;
      squares = sum_of_squares(factor);
    }
    const float length = __builtin_sqrtf(squares);
    band.least[r] = length * 0;  // It is NaN if any value is not finite, and so is the result.
    band.unit[r] = length / kInt16RowLength / factor;

    std::uint8_t* levels = band.levels + r * band.stride_bytes;
    __builtin_memset(levels + 4 * (band.words - 1), 0, 4);
    const Vec by = V::splat(factor);
    const Vec gain = V::splat(length > 0 ? kInt16RowLength / length : 0);
    for (Index k = 0; k < whole; k += V::kLanes)
      V::store_wide_levels(levels + 2 * k, V::load(a + k) * by * gain);
    if (whole < g.depth) V::store_wide_levels(levels + 2 * whole, tail * by * gain);
  }

  template <int kRows, int kPanels>
  static void tile(const Band& band, Index row, Index column) noexcept {
    constexpr int kVectors = 2 * kPanels;
    constexpr Index kVectorBytes = 4 * V::kLanes;
    const Gemm& g = *band.gemm;
    Ints sums[kRows][kVectors];
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sums[r][v] = V::splat_int(0);
    }

    const Index words = band.words;
    const Index stride = band.stride_bytes;
    const Index panel_bytes = (words + 2) * 2 * kVectorBytes;
    const std::uint8_t* a = band.levels + row * stride;
    const auto* w = static_cast<const std::uint8_t*>(g.weights) + column / kPanel * panel_bytes;
    const auto vector = [&](int v) { return w + v / 2 * panel_bytes + v % 2 * kVectorBytes; };
#pragma GCC unroll 2
    for (Index k = 0; k < words; ++k, a += 4, w += 2 * kVectorBytes) {
      const auto levels = [&](int r) {
        std::int32_t word = 0;
        __builtin_memcpy(&word, a + r * stride, 4);
        return V::splat_int(word);
      };
      Ints y[kVectors];
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) y[v] = V::load_ints(vector(v));
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) {
        const Ints x = levels(r);
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = kLevelBytes == 1 ? V::add_dot(sums[r][v], x, y[v])
                                        : V::add_wide_dot(sums[r][v], x, y[v]);
        }
      }
    }

    // After its weights, a panel has a row of their units and a row of their sums.
    Tiles::template store<kRows, kVectors>(g, band.first_row + row, column, [&](int r, int v) {
      const auto* units = reinterpret_cast<const float*>(vector(v));
      const Vec bias = g.bias != nullptr ? V::load(g.bias + column + v * V::kLanes) : V::splat(0);
      return V::mul_add(V::to_floats(sums[r][v]), V::load(units) * V::splat(band.unit[row + r]),
                        V::mul_add(V::load(units + kPanel), V::splat(band.least[row + r]), bias));
    });
  }
};

}  // namespace rondel::kernels
