// Packed weights in fewer bits.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/kernels.h"

namespace rondel::kernels {

// Whether `precision` can stand for these weights, of a matrix of that depth: they are finite and
// in its range.
[[nodiscard]] bool can_narrow(std::span<const float> weights, Index depth,
                              Precision precision) noexcept;

// The size of one column. A matrix has whole panels of them.
[[nodiscard]] Index column_bytes(Index depth, Precision precision) noexcept;

// Converts one [depth, panel] panel from pack_weights(), for the product of that precision.
void narrow_weights(const float* packed, Index depth, Index panel, Precision precision,
                    std::byte* narrow) noexcept;

}  // namespace rondel::kernels
