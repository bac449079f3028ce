// Packed weights in fewer bits.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "kernels/kernels.h"

namespace rondel::kernels {

// Narrowing a small matrix adds as much error as narrowing a large one, and saves little time.
// The rule looks at the weights alone, so that neither the batch nor the threads change a result.
inline constexpr Index kMinNarrowDepth = 32;
inline constexpr Index kMinNarrowWeights = 16384;

// As an annotation names them. Empty for any other name.
inline constexpr std::array<std::string_view, 5> kPrecisionNames{"fp32", "f16", "bf16", "int16",
                                                                 "int8"};
[[nodiscard]] std::optional<Precision> precision_named(std::string_view name) noexcept;

// The precision to store panels from pack_weights() in: the one wanted, or a wider one where the
// weights are not finite, out of its range, or for kInt8IfEven too uneven.
[[nodiscard]] Precision precision_for(std::span<const float> packed, Index depth, Index panel,
                                      Precision wanted) noexcept;

// Whether float16 holds each of them exactly. None may be infinite or NaN.
[[nodiscard]] bool are_halves(std::span<const float> values) noexcept;
// Converts values for which that is true, and back.
void store_halves(std::span<const float> values, std::uint16_t* halves) noexcept;
void widen_halves(std::span<const std::uint16_t> halves, float* values) noexcept;

// The size of one column. A matrix has whole panels of them.
[[nodiscard]] Index column_bytes(Index depth, Precision precision) noexcept;

// Converts one [depth, panel] panel from pack_weights(), for the product of that precision.
void narrow_weights(const float* packed, Index depth, const Kernels& kernels, Precision precision,
                    std::byte* narrow) noexcept;

}  // namespace rondel::kernels
