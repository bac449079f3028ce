#pragma once

#include <cstdint>

#include "kernels/kernels.h"

namespace rondel::kernels {

// Where the elements of a [depth, columns] weight matrix lie in memory.
struct WeightLayout {
  Index depth = 0;
  Index columns = 0;
  Index depth_stride = 0;
  Index column_stride = 0;
  // If `units` is set, the source has that many columns for each of `gates` gates, one gate after
  // another, and the matrix has them interleaved `lanes` at a time and padded (see CellKind).
  Index units = 0;
  Index gates = 0;
  Index lanes = 0;
  bool has_gates_in_depth = false;  // Then all that holds for its rows instead.

  // Where a column or a row starts, or -1 for padding.
  [[nodiscard]] Index column_offset(Index column) const noexcept;
  [[nodiscard]] Index row_offset(Index row) const noexcept;

  bool operator==(const WeightLayout&) const = default;

  // Without the padding.
  [[nodiscard]] Index source_floats() const noexcept {
    return units == 0 ? depth * columns : units * gates * (has_gates_in_depth ? columns : depth);
  }

  [[nodiscard]] WeightLayout transposed() const noexcept {
    return {columns, depth, column_stride, depth_stride,
            units,   gates, lanes,         units > 0 && !has_gates_in_depth};
  }
};

[[nodiscard]] constexpr Index packed_floats(const WeightLayout& layout, Index panel) noexcept {
  return layout.depth * round_up(layout.columns, panel);
}

// Writes the matrix as panels of [depth, panel], padded with zeros, so that a product reads it in
// one pass. A panel is at most 32 columns.
void pack_weights(const float* source, const WeightLayout& layout, const Kernels& table,
                  float* packed) noexcept;
// The same for the panels of some columns, which must begin on one.
void pack_columns(const float* source, const WeightLayout& layout, const Kernels& table,
                  Range columns, float* packed) noexcept;

// The reverse of pack_weights(). The second is for panels that store_halves() has converted since.
void unpack_weights(const float* packed, const WeightLayout& layout, Index panel,
                    float* source) noexcept;
void unpack_weights(const std::uint16_t* packed, const WeightLayout& layout, Index panel,
                    float* source) noexcept;

}  // namespace rondel::kernels
