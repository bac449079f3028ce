// Choosing among the instantiations of a register tile.
#pragma once

#include "kernels/kernels.h"

namespace rondel::kernels {

// Every tile<height, width> of a Family, up to its kMaxHeight and its width_for(height).
template <class Family>
struct TileTable {
  constexpr TileTable() { add<Family::kMaxHeight, Family::width_for(Family::kMaxHeight)>(); }

  [[nodiscard]] Index widest(Index height) const noexcept {
    return widths[height < Family::kMaxHeight ? height : Family::kMaxHeight];
  }

  typename Family::Tile by_shape[Family::kMaxHeight + 1][Family::width_for(1) + 1] = {};
  Index widths[Family::kMaxHeight + 1] = {};

 private:
  template <int kHeight, int kWidth>
  constexpr void add() {
    if constexpr (kWidth > 1) {
      add<kHeight, kWidth - 1>();
    } else if constexpr (kHeight > 1) {
      add<kHeight - 1, Family::width_for(kHeight - 1)>();
    }
    by_shape[kHeight][kWidth] = Family::template tile<kHeight, kWidth>;
    widths[kHeight] = kWidth;
  }
};

// What the products of every precision share. A tile is some rows by some panels.
template <class V>
struct ProductTiles {
  using Vec = typename V::Vec;
  static constexpr Index kPanel = 2 * V::kLanes;

  // The next share when `left` items go in pieces of at most `most`. The last two are evened out,
  // since a narrow remainder would be bound by latency.
  static Index next_piece(Index left, Index most) noexcept {
    if (left <= most) return left;
    return left < 2 * most ? (left + 1) / 2 : most;
  }

  [[gnu::always_inline]] static RowPlace place_of(const Gemm& g, Index row) noexcept {
    return g.places != nullptr ? g.places[row] : RowPlace{row * g.a.stride, row * g.c.stride};
  }

  // Covers `rows` rows from `first_row`, and the columns of `g`, with tile(work, row, column).
  template <class Family, class Work>
  static void cover(const Gemm& g, const Work& work, Index first_row, Index rows,
                    Index widest = V::kAccumulators) noexcept {
    static constexpr TileTable<Family> kTiles;
    const Index max_panels = widest < kTiles.widest(rows) ? widest : kTiles.widest(rows);
    const Index panels = (g.columns.end - g.columns.begin + kPanel - 1) / kPanel;
    for (Index done = 0; done < panels;) {
      const Index width = next_piece(panels - done, max_panels);
      const Index column = g.columns.begin + (g.backwards ? panels - done - width : done) * kPanel;
      for (Index row = 0; row < rows;) {
        const Index height = next_piece(rows - row, Family::kMaxHeight);
        kTiles.by_shape[height][width](work, first_row + row, column);
        row += height;
      }
      done += width;
    }
  }

  // Writes result(r, v) for a tile's rows and vectors. Only its last panel can pass the end.
  template <int kRows, int kVectors, class Result>
  [[gnu::always_inline]] static void store(const Gemm& g, Index row, Index column,
                                           const Result& result) noexcept {
    const Index columns_left = g.columns.end - column;
    float* c[kRows];
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) c[r] = g.c.data + place_of(g, row + r).c + column;
#pragma GCC unroll 12
    for (int v = 0; v < kVectors; ++v) {
      const Index left = columns_left - v * V::kLanes;
      if (v < kVectors - 2 || left >= V::kLanes) {
#pragma GCC unroll 6
        for (int r = 0; r < kRows; ++r) V::store(c[r] + v * V::kLanes, result(r, v));
      } else if (left > 0) {
#pragma GCC unroll 6
        for (int r = 0; r < kRows; ++r) V::store_n(c[r] + v * V::kLanes, result(r, v), left);
      }
    }
  }
};

}  // namespace rondel::kernels
