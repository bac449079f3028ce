// Packed weights in fewer bits.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/kernels.h"

namespace rondel::kernels {

// The precision to store panels from pack_weights() in: the one wanted, or a wider one where the
// weights are not finite, out of its range, or for int8 too uneven.
[[nodiscard]] Precision precision_for(std::span<const float> packed, Index depth, Index panel,
                                      Precision wanted) noexcept;

// The size of one column. A matrix has whole panels of them.
[[nodiscard]] Index column_bytes(Index depth, Precision precision) noexcept;

// Converts one [depth, panel] panel from pack_weights(), for the product of that precision.
void narrow_weights(const float* packed, Index depth, const Kernels& kernels, Precision precision,
                    std::byte* narrow) noexcept;

}  // namespace rondel::kernels
