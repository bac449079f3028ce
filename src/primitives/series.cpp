#include "primitives/series.h"

#include <cstring>
#include <limits>
#include <numbers>

namespace rondel::ops {
namespace {

using Quad = float __attribute__((vector_size(16)));
using QuadBits = std::int32_t __attribute__((vector_size(16)));

Quad quad_of(float x) { return Quad{x, x, x, x}; }

// From the highest power down.
template <class... Rest>
Quad horner(Quad x, float highest, Rest... rest) {
  Quad sum = quad_of(highest);
  ((sum = sum * x + rest), ...);
  return sum;
}

// log((1 + s) / (1 - s)), for s up to a third.
Quad log_of_ratio(Quad s) {
  return s * horner(s * s, 2.0F / 15, 2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3,
                    2.0F);
}

Quad log1p_of_fraction(Quad x) { return log_of_ratio(x / (x + 2)); }

// x is 2^n · m, with m from the root of a half to that of 2. Denormals count as zero.
Quad log_of(Quad x) {
  using Float = std::numeric_limits<float>;
  const QuadBits bits = reinterpret_cast<QuadBits>(x) & 0x7FFFFFFF;
  const QuadBits n = (bits - 0x3F3504F3) >> 23;
  const auto m = reinterpret_cast<Quad>(((bits - 0x3F3504F3) & 0x7FFFFF) + 0x3F3504F3);
  const Quad usual = __builtin_convertvector(n, Quad) * std::numbers::ln2_v<float> +
                     log_of_ratio((m - 1) / (m + 1));
  const Quad low = x < 0 ? quad_of(Float::quiet_NaN()) : quad_of(-Float::infinity());
  return x < Float::min() ? low : x <= Float::max() ? usual : x;
}

// A minimax rational fit up to 3.92, beyond which erf rounds to 1.
Quad erf_of(Quad x) {
  const Quad s = x * x;
  const Quad fit =
      x *
      horner(s, 2.05008837e-6F, 2.84882932e-4F, 3.76562076e-3F, 5.2748736e-2F, 0.190406546F,
             1.12837911F) /
      horner(s, 3.80917372e-5F, 1.16253668e-3F, 1.4969225e-2F, 0.114109144F, 0.502076149F, 1.0F);
  const Quad one = x < 0 ? quad_of(-1) : quad_of(1);
  return ((s > 3.92F * 3.92F) | (fit * one > 1)) != 0 ? one : fit;
}

// A row of one input is dense, unless it has a single element.
template <Quad (*kFunction)(Quad)>
[[gnu::flatten]] void quad_row(const std::byte* const* inputs, const Index* /*strides*/,
                               std::byte* output, Index count) {
  const auto map = [&](Index first, std::size_t bytes) {
    Quad x{};
    std::memcpy(&x, inputs[0] + first * kFloatBytes, bytes);
    x = kFunction(x);
    std::memcpy(output + first * kFloatBytes, &x, bytes);
  };
  for (Index first = 0; first + 4 <= count; first += 4) map(first, sizeof(Quad));
  if (count % 4 > 0) map(count - count % 4, count % 4 * sizeof(float));
}

}  // namespace

const ScalarMap::Row kLogRow = quad_row<log_of>;
const ScalarMap::Row kLog1pOfFractionRow = quad_row<log1p_of_fraction>;
const ScalarMap::Row kErfRow = quad_row<erf_of>;

}  // namespace rondel::ops
