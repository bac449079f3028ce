// Polynomials with integer coefficients in numbered variables. Equal ones have equal forms.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/integers.h"

namespace rondel::ir {

struct Term {
  // The variables that are multiplied, the highest first. They count from 1, and 0 stands for none.
  std::array<std::uint8_t, 4> variables{};
  Index factor = 0;

  auto operator<=>(const Term&) const = default;  // NOLINT(modernize-use-nullptr): it has no 0.
};

// Its terms are in falling order, so a constant one is the last. None has a factor of 0.
using Polynomial = std::vector<Term>;

// No factor is larger than this, which keeps sums of them from overflowing.
inline constexpr Index kMaxFactor = Index{1} << 50;

// These give nothing if the result would have too many terms or variables, or too large a factor.
[[nodiscard]] std::optional<Polynomial> sum_of(Polynomial a, const Polynomial& b,
                                               Index factor_of_b);
[[nodiscard]] std::optional<Polynomial> product_of(const Polynomial& a, const Polynomial& b);
// Also if the division leaves a remainder.
[[nodiscard]] std::optional<Polynomial> exact_quotient(Polynomial a, const Polynomial& b);

}  // namespace rondel::ir
