// GCC 12 has _Float16 on x86-64, but clang 14 does not.
#include <bit>
#include <cmath>

#include "rondel/tensor.h"

namespace rondel {

Half::Half(double value) noexcept : bits(std::signbit(value) ? 0x8000 : 0) {
  const double size = std::abs(value);
  if (!(size < 65520)) {  // Halfway from the largest number to the next power of two.
    bits |= std::isnan(value) ? 0x7E00 : 0x7C00;
    return;
  }
  // Counts units in the last place. A count of 2048 carries into the exponent, as it should.
  const int exponent = size < 0x1p-14 ? -14 : std::ilogb(size);
  bits |= ((exponent + 14) << 10) + static_cast<int>(std::rint(std::ldexp(size, 10 - exponent)));
}

Half::operator float() const noexcept {
  const std::uint32_t size = bits & 0x7FFFU;
  const std::uint32_t rebias = size >= 0x7C00 ? 224 : 112;  // Infinity and NaN stay so.
  const float magnitude = size < 0x400 ? static_cast<float>(size) * 0x1p-24F
                                       : std::bit_cast<float>((size << 13) + (rebias << 23));
  return size == bits ? magnitude : -magnitude;
}

}  // namespace rondel
