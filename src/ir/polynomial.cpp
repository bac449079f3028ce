#include "ir/polynomial.h"

#include <algorithm>
#include <functional>

namespace rondel::ir {
namespace {

constexpr std::size_t kMaxTerms = 16;

bool is_allowed_factor(Index factor) { return factor >= -kMaxFactor && factor <= kMaxFactor; }

// Adds a · b to the sum. Returns false if that passes a limit.
bool add_product(Polynomial& sum, const Term& a, const Term& b) {
  std::array<std::uint8_t, 8> all{};
  std::ranges::merge(a.variables, b.variables, all.begin(), std::greater{});
  Term term;
  if (all[term.variables.size()] != 0 || __builtin_mul_overflow(a.factor, b.factor, &term.factor) ||
      !is_allowed_factor(term.factor)) {
    return false;
  }
  std::copy_n(all.begin(), term.variables.size(), term.variables.begin());
  const auto place =
      std::ranges::lower_bound(sum, term.variables, std::greater{}, &Term::variables);
  if (place == sum.end() || place->variables != term.variables) {
    sum.insert(place, term);
    return sum.size() <= kMaxTerms;
  }
  place->factor += term.factor;
  if (place->factor != 0) return is_allowed_factor(place->factor);
  sum.erase(place);
  return true;
}

}  // namespace

std::optional<Polynomial> sum_of(Polynomial a, const Polynomial& b, Index factor_of_b) {
  for (const Term& term : b) {
    if (!add_product(a, term, {{}, factor_of_b})) return std::nullopt;
  }
  return a;
}

std::optional<Polynomial> product_of(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const Term& left : a) {
    for (const Term& right : b) {
      if (!add_product(product, left, right)) return std::nullopt;
    }
  }
  return product;
}

std::optional<Polynomial> exact_quotient(Polynomial a, const Polynomial& b) {
  Polynomial quotient;
  while (!a.empty()) {
    Term& term = quotient.emplace_back(Term{a[0].variables, a[0].factor / b[0].factor});
    if (quotient.size() > kMaxTerms || a[0].factor % b[0].factor != 0) return std::nullopt;
    for (const std::uint8_t variable : b[0].variables) {
      if (variable == 0) break;
      auto* found = std::ranges::find(term.variables, variable);
      if (found == term.variables.end()) return std::nullopt;
      *found = 0;
    }
    std::ranges::sort(term.variables, std::greater{});
    for (const Term& part : b) {
      if (!add_product(a, part, {term.variables, -term.factor})) return std::nullopt;
    }
  }
  return quotient;
}

}  // namespace rondel::ir
