// Bfloat16 is the upper half of a float32, which is how rondel holds and computes it.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace rondel {

[[nodiscard]] inline float from_bfloat16(std::uint16_t bits) noexcept {
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

// Rounds to the nearest, and ties to even. NaN stays NaN.
[[nodiscard]] inline std::uint16_t to_bfloat16(float value) noexcept {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if (std::isnan(value)) return (bits >> 16) | ((bits & 0xFFFFU) != 0 ? 0x40U : 0U);
  return (bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16;
}

struct RoundToBfloat16 {
  float operator()(float value) const noexcept { return from_bfloat16(to_bfloat16(value)); }
};

}  // namespace rondel
