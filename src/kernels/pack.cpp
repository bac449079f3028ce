#include "kernels/pack.h"

#include <array>

namespace rondel::kernels {

Index WeightLayout::column_offset(Index column) const noexcept {
  if (column >= columns) return -1;
  if (units == 0) return column * column_stride;
  const Index vector = column / lanes;
  const Index unit = vector / gates * lanes + column % lanes;
  return unit < units ? (vector % gates * units + unit) * column_stride : -1;
}

void pack_weights(const float* source, const WeightLayout& layout, Index panel,
                  float* packed) noexcept {
  std::array<Index, 32> offsets{};
  for (Index first = 0; first < layout.columns; first += panel) {
    for (Index i = 0; i < panel; ++i) offsets[i] = layout.column_offset(first + i);
    for (Index k = 0; k < layout.depth; ++k) {
      for (Index i = 0; i < panel; ++i) {
        *packed++ = offsets[i] < 0 ? 0.0F : source[k * layout.depth_stride + offsets[i]];
      }
    }
  }
}

}  // namespace rondel::kernels
