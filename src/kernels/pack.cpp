#include "kernels/pack.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "kernels/narrow.h"

namespace rondel::kernels {
namespace {

using Four = float __attribute__((vector_size(16)));
constexpr Index kFour = 4;

Index gate_major(const WeightLayout& layout, Index interleaved, Index stride) noexcept {
  const Index vector = interleaved / layout.lanes;
  const Index unit = vector / layout.gates * layout.lanes + interleaved % layout.lanes;
  return unit < layout.units ? (vector % layout.gates * layout.units + unit) * stride : -1;
}

Four load_four(const float* from) noexcept {
  Four x;
  std::memcpy(&x, from, sizeof x);
  return x;
}

void store_four(float* to, Four x) noexcept { std::memcpy(to, &x, sizeof x); }

// For whole panels of columns that lie side by side in the source.
void copy_rows(const float* source, const WeightLayout& layout, Index panel, Range columns,
               float* packed) noexcept {
  // A few rows at a time, so that both sides go through memory in runs.
  std::array<Index, 8> rows{};
  for (Index top = 0; top < layout.depth; top += std::ssize(rows)) {
    const Index count = std::min<Index>(std::ssize(rows), layout.depth - top);
    for (Index k = 0; k < count; ++k) rows[k] = layout.row_offset(top + k);
    for (Index first = columns.begin; first < columns.end; first += panel) {
      float* to = packed + first * layout.depth + top * panel;
      for (Index k = 0; k < count; ++k, to += panel) {
        for (Index i = 0; i < panel; i += kFour)
          store_four(to + i, rows[k] < 0 ? Four{} : load_four(source + rows[k] + first + i));
      }
    }
  }
}

void pack_panel(const float* source, const WeightLayout& layout, const Kernels& table, Index first,
                float* to) noexcept {
  const Index panel = table.panel();
  std::array<Index, 32> offsets{};
  for (Index i = 0; i < panel; ++i) offsets[i] = layout.column_offset(first + i);
  if (std::count(offsets.begin(), offsets.begin() + panel, -1) > 0)
    std::fill_n(to, layout.depth * panel, 0.0F);
  // Within a vector the columns are evenly spaced, and any padding comes last.
  for (Index i = 0; i < panel; i += table.lanes) {
    const Index count = std::find(&offsets[i], &offsets[i] + table.lanes, -1) - &offsets[i];
    if (count > 0 && layout.depth_stride == 1 && !layout.has_gates_in_depth) {
      table.transpose(
          {{source + offsets[i], layout.column_stride}, {to + i, panel}, count, layout.depth});
      continue;
    }
    for (Index k = 0; k < layout.depth && count > 0; ++k) {
      const Index row = layout.row_offset(k);
      for (Index j = i; j < i + count; ++j)
        to[k * panel + j] = row < 0 ? 0.0F : source[row + offsets[j]];
    }
  }
}

template <class Stored>
void unpack(const Stored* packed, const WeightLayout& layout, Index panel, float* source) noexcept {
  std::array<Index, 32> offsets{};
  std::array<float, 32> floats{};
  for (Index first = 0; first < layout.columns; first += panel) {
    for (Index i = 0; i < panel; ++i) offsets[i] = layout.column_offset(first + i);
    for (Index k = 0; k < layout.depth; ++k, packed += panel) {
      if constexpr (std::is_same_v<Stored, float>) {
        std::copy_n(packed, panel, floats.data());
      } else {
        widen_halves({packed, packed + panel}, floats.data());
      }
      const Index row = layout.row_offset(k);
      for (Index i = 0; i < panel && row >= 0; ++i) {
        if (offsets[i] >= 0) source[row + offsets[i]] = floats[i];
      }
    }
  }
}

}  // namespace

Index WeightLayout::column_offset(Index column) const noexcept {
  if (column >= columns) return -1;
  return units == 0 || has_gates_in_depth ? column * column_stride
                                          : gate_major(*this, column, column_stride);
}

Index WeightLayout::row_offset(Index row) const noexcept {
  return has_gates_in_depth ? gate_major(*this, row, depth_stride) : row * depth_stride;
}

void pack_columns(const float* source, const WeightLayout& layout, const Kernels& table,
                  Range columns, float* packed) noexcept {
  const Index panel = table.panel();
  Index first = columns.begin;
  if (layout.column_stride == 1 && (layout.units == 0 || layout.has_gates_in_depth) &&
      panel % kFour == 0) {
    first += columns.size() / panel * panel;
    copy_rows(source, layout, panel, {columns.begin, first}, packed);
  }
  for (; first < columns.end; first += panel)
    pack_panel(source, layout, table, first, packed + first * layout.depth);
}

void pack_weights(const float* source, const WeightLayout& layout, const Kernels& table,
                  float* packed) noexcept {
  pack_columns(source, layout, table, {0, layout.columns}, packed);
}

void unpack_weights(const float* packed, const WeightLayout& layout, Index panel,
                    float* source) noexcept {
  unpack(packed, layout, panel, source);
}

void unpack_weights(const std::uint16_t* packed, const WeightLayout& layout, Index panel,
                    float* source) noexcept {
  unpack(packed, layout, panel, source);
}

}  // namespace rondel::kernels
