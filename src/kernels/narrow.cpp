#include "kernels/narrow.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "rondel/tensor.h"

namespace rondel::kernels {
namespace {

// A column's crest is its largest weight over its mean one, about 4 for Gaussian weights. Outliers
// leave the rest few levels, and a filter bank gives a small input back as the rounding of a large
// one. On trained speech models, the matrices above this mean crest caused most of the error.
constexpr double kMaxInt8Crest = 6;

// To nearest, and ties to even. `x` is in range.
std::uint16_t round_to_bf16(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x);
  return static_cast<std::uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

// Words of four weights down each column, then the columns' units, then their sums. If pairs are
// limited, a column's unit is such that no two neighbours add up to more than 128.
void round_to_int8(const float* packed, Index depth, Index panel, bool limits_pairs,
                   std::byte* narrow) {
  const Index padded = round_up(depth, 4);
  auto* levels = reinterpret_cast<std::int8_t*>(narrow);
  auto* units = reinterpret_cast<float*>(narrow + padded * panel);
  for (Index column = 0; column < panel; ++column) {
    const auto weight = [&](Index k) -> double {
      return k < depth ? packed[k * panel + column] : 0;
    };
    double reach = 0;
    for (Index k = 0; k < depth; k += 2) {
      reach = std::max({reach, std::abs(weight(k)), std::abs(weight(k + 1)),
                        limits_pairs ? std::abs(weight(k) + weight(k + 1)) : 0});
    }
    const double unit = reach / 127;
    Index sum = 0;
    for (Index k = 0; k < padded; ++k) {
      const long level = reach > 0 ? std::lrint(weight(k) / unit) : 0;
      levels[(k / 4 * panel + column) * 4 + k % 4] = static_cast<std::int8_t>(level);
      sum += level;
    }
    units[column] = static_cast<float>(unit);
    units[panel + column] = static_cast<float>(unit * static_cast<double>(sum));
  }
}

// Likewise in words of two weights. The rows have no offset, so the sums are left at zero.
void round_to_int16(const float* packed, Index depth, Index panel, std::byte* narrow) {
  const Index padded = round_up(depth, 2);
  auto* levels = reinterpret_cast<std::int16_t*>(narrow);
  auto* units = reinterpret_cast<float*>(levels + padded * panel);
  for (Index column = 0; column < panel; ++column) {
    double peak = 0;
    double squares = 0;
    for (Index k = 0; k < depth; ++k) {
      const double weight = packed[k * panel + column];
      peak = std::max(peak, std::abs(weight));
      squares += weight * weight;
    }
    const double unit = std::max(peak / 32767, std::sqrt(squares) / kInt16ColumnLength);
    const double gain = unit > 0 ? 1 / unit : 0;
    for (Index k = 0; k < padded; ++k) {
      const double level = k < depth ? packed[k * panel + column] * gain : 0;
      // Adding 1.5 · 2^52 rounds to even, and is far quicker than a call.
      levels[(k / 2 * panel + column) * 2 + k % 2] =
          static_cast<std::int16_t>(level + 0x1.8p52 - 0x1.8p52);
    }
    units[column] = static_cast<float>(unit);
    units[panel + column] = 0;
  }
}

constexpr std::uint32_t kHalfRebias = 112;  // Between the two types' exponents.

// Without a branch, so that loops of them are vectorised. Only for a number that float16 holds.
std::uint16_t exact_half(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x);
  const std::uint32_t size = bits & 0x7FFFFFFF;
  // Adding a half leaves a subnormal number's units of 2^-24 in the lowest bits.
  const std::uint32_t units = std::bit_cast<std::uint32_t>(std::abs(x) + 0.5F) & 0x3FF;
  const std::uint32_t is_subnormal = size < 0x38800000 ? ~0U : 0;
  return static_cast<std::uint16_t>((bits >> 16 & 0x8000) | (units & is_subnormal) |
                                    (((size >> 13) - (kHalfRebias << 10)) & ~is_subnormal));
}

std::uint32_t widened_bits(std::uint16_t half) {
  const std::uint32_t size = half & 0x7FFFU;
  const auto small =
      std::bit_cast<std::uint32_t>(static_cast<float>(static_cast<int>(size)) * 0x1p-24F);
  const std::uint32_t rebias = (size >= 0x7C00 ? 2 * kHalfRebias : kHalfRebias) << 23;
  const std::uint32_t is_subnormal = size < 0x400 ? ~0U : 0;
  return (half & 0x8000U) << 16 | (small & is_subnormal) |
         (((size << 13) + rebias) & ~is_subnormal);
}

}  // namespace

std::optional<Precision> precision_named(std::string_view name) noexcept {
  using enum Precision;
  constexpr std::array kByName{kFp32, kF16, kBf16, kInt16, kInt8};
  const auto* found = std::ranges::find(kPrecisionNames, name);
  if (found == kPrecisionNames.end()) return std::nullopt;
  return kByName[found - kPrecisionNames.begin()];
}

bool are_halves(std::span<const float> values) noexcept {
  constexpr std::size_t kRun = 256;  // Other weights show what they are at once.
  for (std::size_t first = 0; first < values.size(); first += kRun) {
    std::uint32_t faults = 0;
    for (const float x : values.subspan(first, std::min(kRun, values.size() - first))) {
      const auto bits = std::bit_cast<std::uint32_t>(x);
      faults |= (widened_bits(exact_half(x)) ^ bits) | ((bits & 0x7FFFFFFF) >= 0x47800000 ? 1 : 0);
    }
    if (faults != 0) return false;
  }
  return true;
}

void store_halves(std::span<const float> values, std::uint16_t* halves) noexcept {
  for (const float x : values) *halves++ = exact_half(x);
}

void widen_halves(std::span<const std::uint16_t> halves, float* values) noexcept {
  for (const std::uint16_t half : halves) *values++ = std::bit_cast<float>(widened_bits(half));
}

Precision precision_for(std::span<const float> packed, Index depth, Index panel,
                        Precision wanted) noexcept {
  if (wanted == Precision::kFp32) return wanted;
  double largest = 0;
  double crests = 0;
  double columns = 0;  // That are not all zeros.
  for (Index first = 0; first < std::ssize(packed); first += depth * panel) {
    for (Index column = first; column < first + panel; ++column) {
      double peak = 0;
      double sum = 0;
      for (Index k = 0; k < depth; ++k) {
        peak = std::max<double>(peak, std::abs(packed[column + k * panel]));
        sum += std::abs(packed[column + k * panel]);
      }
      if (!std::isfinite(sum)) return Precision::kFp32;
      if (sum == 0) continue;
      largest = std::max(largest, peak);
      crests += peak * static_cast<double>(depth) / sum;
      ++columns;
    }
  }
  if (wanted == Precision::kBf16) return largest <= 0x1p127 ? wanted : Precision::kFp32;
  if (wanted == Precision::kInt8IfEven && crests <= kMaxInt8Crest * columns)
    wanted = Precision::kInt8;
  if (wanted == Precision::kInt8 && depth <= kMaxInt8Depth && largest <= 0x1p64) return wanted;
  if (wanted == Precision::kInt16 && depth <= kMaxInt16Depth && largest <= 0x1p64 &&
      largest >= 0x1p-64)
    return wanted;
  // Below 2^-12, most of a matrix would be among f16's subnormal numbers.
  return largest <= 65504 && largest >= 0x1p-12F ? Precision::kF16 : Precision::kFp32;
}

Index column_bytes(Index depth, Precision precision) noexcept {
  if (precision == Precision::kInt8) return round_up(depth, 4) + 2 * Index{sizeof(float)};
  if (precision == Precision::kInt16) return 2 * round_up(depth, 2) + 2 * Index{sizeof(float)};
  return depth * (precision == Precision::kFp32 ? 4 : 2);
}

void narrow_weights(const float* packed, Index depth, const Kernels& kernels, Precision precision,
                    std::byte* narrow) noexcept {
  const Index panel = kernels.panel();
  if (precision == Precision::kInt8)
    return round_to_int8(packed, depth, panel, kernels.limits_int8_pairs(), narrow);
  if (precision == Precision::kInt16) return round_to_int16(packed, depth, panel, narrow);
  auto* halves = reinterpret_cast<std::uint16_t*>(narrow);
  if (precision == Precision::kF16) {
    std::transform(packed, packed + depth * panel, halves, [](float x) { return Half(x).bits; });
    return;
  }
  // A word holds a weight of each of the panel's two vectors, so that a shift or a mask widens it.
  for (Index k = 0; k < depth; ++k, packed += panel) {
    for (Index lane = 0; lane < panel / 2; ++lane) {
      *halves++ = round_to_bf16(packed[lane]);
      *halves++ = round_to_bf16(packed[panel / 2 + lane]);
    }
  }
}

}  // namespace rondel::kernels
