// Conversion between float and IEEE 754's binary16, to the nearest and with ties to even.
#pragma once

#include <cstdint>

#include "kernels/kernels.h"

namespace rondel::kernels {

template <class V>
class Float16Kernel {
 public:
  static void narrow(const float* x, std::uint16_t* y, Index count) noexcept {
    Index i = 0;
    if constexpr (V::kConvertsFloat16) {
      for (; i + V::kLanes <= count; i += V::kLanes) V::store_f16(y + i, V::load(x + i));
    }
    for (; i < count; ++i) y[i] = narrow_one(x[i]);
  }

  static void widen(const std::uint16_t* x, float* y, Index count) noexcept {
    Index i = 0;
    if constexpr (V::kConvertsFloat16) {
      for (; i + V::kLanes <= count; i += V::kLanes) V::store(y + i, V::load_f16(x + i));
    }
    for (; i < count; ++i) y[i] = widen_one(x[i]);
  }

 private:
  using Bits = std::uint32_t;
  static constexpr Bits kRebias = Bits{127 - 15} << 23;

  // Both give the bits that the instructions do, also for NaN.
  static std::uint16_t narrow_one(float x) noexcept {
    const auto bits = __builtin_bit_cast(Bits, x);
    const Bits size = bits & 0x7FFFFFFFU;
    // Beside a half, a float's last place is that of the smallest binary16.
    const Bits denormal = __builtin_bit_cast(Bits, __builtin_fabsf(x) + 0.5F) - 0x3F000000U;
    const Bits normal = (size - kRebias + 0xFFFU + (size >> 13 & 1U)) >> 13;
    const Bits beyond = size > 0x7F800000U ? 0x7E00U | (size >> 13 & 0x3FFU) : 0x7C00U;
    const Bits result = size < 0x38800000U ? denormal : (size < 0x47800000U ? normal : beyond);
    return static_cast<std::uint16_t>(result | (bits >> 16 & 0x8000U));
  }

  static float widen_one(Bits bits) noexcept {
    const Bits size = bits & 0x7FFFU;
    const auto denormal = __builtin_bit_cast(Bits, static_cast<float>(size) * 0x1p-24F);
    const Bits beyond = size << 13 | (size > 0x7C00U ? 0x7FC00000U : 0x7F800000U);
    const Bits result =
        size < 0x400U ? denormal : (size < 0x7C00U ? (size << 13) + kRebias : beyond);
    return __builtin_bit_cast(float, result | (bits & 0x8000U) << 16);
  }
};

}  // namespace rondel::kernels
