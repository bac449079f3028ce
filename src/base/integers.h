#pragma once

#include <cstdint>

namespace rondel {

// Sizes, strides and positions are signed, so that a reversed walk needs no special case.
using Index = std::int64_t;

[[nodiscard]] constexpr Index ceil_div(Index a, Index b) noexcept { return (a + b - 1) / b; }
[[nodiscard]] constexpr Index round_up(Index a, Index b) noexcept { return ceil_div(a, b) * b; }

struct Range {
  Index begin = 0;
  Index end = 0;

  [[nodiscard]] constexpr Index size() const noexcept { return end - begin; }
};

// One of `parts` nearly equal shares of [0, count), cut at multiples of `unit`.
[[nodiscard]] constexpr Range share_of(Index count, Index part, Index parts,
                                       Index unit = 1) noexcept {
  const Index units = ceil_div(count, unit);
  const Index begin = units * part / parts * unit;
  const Index end = units * (part + 1) / parts * unit;
  return {begin < count ? begin : count, end < count ? end : count};
}

}  // namespace rondel
