#include "ir/lengths.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace rondel {
namespace {

using ir::kMaxFactor;
using ir::Polynomial;
using ir::Term;

constexpr Index kOverflow = Index{1} << 62;

// `variable` gives each variable's value, and 1 for none.
template <class Lookup>
Index evaluate_terms(const Polynomial& terms, const Lookup& variable) noexcept {
  Index total = 0;
  for (const Term& term : terms) {
    Index value = term.factor;
    for (const std::uint8_t number : term.variables) {
      if (number == 0) break;
      if (__builtin_mul_overflow(value, variable(number), &value)) return kOverflow;
    }
    if (__builtin_add_overflow(total, value, &total)) return kOverflow;
  }
  return total;
}

}  // namespace

Dim Lengths::add(Index value, bool is_free) {
  const auto place = static_cast<int>(present_.size());
  const auto symbol = static_cast<int>(places_.size());
  const bool is_symbol = is_free && value >= 2 && value <= kMaxTensorBytes && symbol < 64 &&
                         variables_.size() < kMaxVariables;
  present_.push_back(value);
  symbol_at_.push_back(is_symbol ? symbol : -1);
  if (!is_symbol) return value;
  places_.push_back(place);
  variables_.push_back({.place = place, .symbols = SymbolSet{1} << symbol, .present = value});
  ranges_.push_back({2, static_cast<double>(kMaxTensorBytes)});
  return intern(Polynomial{{{static_cast<std::uint8_t>(variables_.size() - 1)}, 1}}).value();
}

void Lengths::seal() {
  is_sealed_ = true;
  std::erase_if(guards_, [&](const Guard& guard) {
    return !guard.expression.is_constant() &&
           is_sure(guard.kind, bounds(guard.expression, ranges_));
  });
  numbers_.clear();
  recorded_.clear();
}

SymbolSet Lengths::differences(std::span<const Index> a, std::span<const Index> b) const noexcept {
  SymbolSet differing = 0;
  for (std::size_t symbol = 0; symbol < places_.size(); ++symbol) {
    if (a[places_[symbol]] != b[places_[symbol]]) differing |= SymbolSet{1} << symbol;
  }
  return differing;
}

Polynomial Lengths::terms_of(const Dim& dim) const {
  if (!dim.is_constant()) return expressions_[dim.expression_].terms;
  return dim.present_ == 0 ? Polynomial{} : Polynomial{{{}, dim.present_}};
}

std::optional<Dim> Lengths::intern(std::optional<Polynomial> terms) {
  if (!terms) return std::nullopt;
  SymbolSet symbols = 0;
  for (const Term& term : *terms) {
    if (term.factor < -kMaxFactor || term.factor > kMaxFactor) return std::nullopt;
    for (const std::uint8_t variable : term.variables) symbols |= variables_[variable].symbols;
  }
  const Index value =
      evaluate_terms(*terms, [&](int number) { return variables_[number].present; });
  if (value == kOverflow) return std::nullopt;
  if (symbols == 0) return value;
  const auto [entry, is_new] = numbers_.try_emplace(*terms, static_cast<int>(expressions_.size()));
  if (is_new) expressions_.push_back({std::move(*terms), symbols});
  return Dim(value, this, entry->second);
}

Dim Lengths::sum(const Dim& a, const Dim& b, Index factor_of_b) {
  const bool is_small = !a.is_constant() || (a.present_ >= -kMaxFactor && a.present_ <= kMaxFactor);
  if (const auto result =
          is_small ? intern(sum_of(terms_of(a), terms_of(b), factor_of_b)) : std::nullopt)
    return *result;
  pin_symbols(a.symbols() | b.symbols());
  return Dim(a.present_) + Dim(b.present_) * factor_of_b;
}

Dim Lengths::difference(const Dim& a, const Dim& b) {
  // The end of a slice is often the largest integer, which no extent comes near.
  const auto is_beyond = [&](const Dim& number, const Dim& other) {
    if (!number.is_constant() || (number.present_ > -kMaxFactor && number.present_ < kMaxFactor))
      return false;
    return other.fits(-kMaxFactor / 2, kMaxFactor / 2);
  };
  if (is_beyond(a, b) || is_beyond(b, a)) return a.present_ < b.present_ ? -1 : 1;
  return sum(a, b, -1);
}

Dim Lengths::product(const Dim& a, const Dim& b) {
  if (a.is(1) || b.is(1)) return a.is(1) ? b : a;
  if (const auto result = intern(product_of(terms_of(a), terms_of(b)))) return *result;
  pin_symbols(a.symbols() | b.symbols());
  return Dim(a.present_) * b.present_;
}

std::optional<Dim> Lengths::rounded_quotient(const Dim& dividend, const Dim& divisor) {
  const auto is_same = [&](const Variable& v) {
    return v.dividend.is(dividend) && v.divisor.is(divisor);
  };
  const auto number = std::ranges::find_if(variables_, is_same) - variables_.begin();
  if (number == std::ssize(variables_)) {
    if (variables_.size() == kMaxVariables) return std::nullopt;
    variables_.push_back({-1, dividend, divisor, dividend.symbols() | divisor.symbols(),
                          floor_div(dividend.present_, divisor.present_)});
    ranges_.push_back(quotient_bounds(variables_.back(), ranges_));
  }
  return intern(Polynomial{{{static_cast<std::uint8_t>(number)}, 1}});
}

Dim Lengths::quotient(const Dim& a, const Dim& b) {
  std::optional<Dim> result;
  if (!b.is_constant()) {
    record(b - 1, Guard::kNotNegative);
    result = intern(exact_quotient(terms_of(a), terms_of(b)));
    if (!result) result = rounded_quotient(a, b);
  } else {
    // What divides evenly is taken out, so that T / 2 + 1 and (T + 2) / 2 have one form.
    Polynomial whole;
    Polynomial rest;
    Index common = b.present_;
    for (const Term& term : terms_of(a)) {
      const bool is_number = term.variables[0] == 0;
      const Index part =
          is_number || term.factor % b.present_ == 0 ? floor_div(term.factor, b.present_) : 0;
      const Index left = term.factor - part * b.present_;
      if (part != 0) whole.push_back({term.variables, part});
      if (left != 0) rest.push_back({term.variables, left});
      if (!is_number) common = std::gcd(common, left);
    }
    for (Term& term : rest) term.factor /= common;
    std::erase_if(rest, [](const Term& term) { return term.factor == 0; });
    const std::optional<Dim> outside = intern(whole);
    const std::optional<Dim> inside = intern(rest);
    if (outside && inside) {
      const Index divisor = b.present_ / common;
      result = inside->is_constant() ? floor_div(inside->present_, divisor)
                                     : rounded_quotient(*inside, divisor);
      if (result) result = *outside + *result;
    }
  }
  if (result) return *result;
  pin_symbols(a.symbols() | b.symbols());
  return floor_div(a.present_, b.present_);
}

Lengths::Interval Lengths::bounds(const Dim& dim, const std::vector<Interval>& variables) const {
  if (dim.is_constant())
    return {static_cast<double>(dim.present_), static_cast<double>(dim.present_)};
  // Terms that differ only in variables of one value are added first. T·B - T is then T·(B - 1).
  std::map<decltype(Term::variables), double> factors;
  for (const Term& term : expressions_[dim.expression_].terms) {
    decltype(Term::variables) varying{};
    std::size_t count = 0;
    auto factor = static_cast<double>(term.factor);
    for (const std::uint8_t number : term.variables) {
      const auto [low, high] = variables[number];
      if (low == high) {
        factor *= low;
      } else {
        varying[count++] = number;
      }
    }
    factors[varying] += factor;
  }
  Interval total;
  for (const auto& [varying, factor] : factors) {
    Interval own{factor, factor};
    for (const std::uint8_t number : varying) {
      const auto [low, high] = variables[number];
      const auto [least, most] =
          std::minmax({own.low * low, own.low * high, own.high * low, own.high * high});
      own = {least, most};
    }
    total = {total.low + own.low, total.high + own.high};
  }
  return total;
}

Lengths::Interval Lengths::quotient_bounds(const Variable& quotient,
                                           const std::vector<Interval>& variables) const {
  const Interval a = bounds(quotient.dividend, variables);
  const Interval b = bounds(quotient.divisor, variables);
  const double low = std::max(b.low, 1.0);
  const auto [least, most] =
      std::minmax({a.low / low, a.low / b.high, a.high / low, a.high / b.high});
  const auto limit = static_cast<double>(kOverflow);
  return {std::max(std::floor(least), -limit), std::min(std::floor(most), limit)};
}

bool Lengths::is_sure(Guard::Kind kind, Interval bounds) noexcept {
  if (kind == Guard::kNotNegative || kind == Guard::kFits) return bounds.low >= 0;
  return kind == Guard::kNotZero ? bounds.low > 0 || bounds.high < 0
                                 : bounds.low == 0 && bounds.high == 0;
}

void Lengths::record(const Dim& expression, Guard::Kind kind) {
  if (is_sealed_ || expression.is_constant() ||
      !recorded_.emplace(expression.expression_, kind).second)
    return;
  guards_.push_back({expression, kind});
  // If only one length passes, its symbol is a number from now on.
  const Polynomial& terms = expressions_[expression.expression_].terms;
  const Variable& first = variables_[terms[0].variables[0]];
  const bool is_linear =
      terms[0].variables[1] == 0 && (terms.size() == 1 || terms[1].variables[0] == 0);
  if ((kind == Guard::kZero || kind == Guard::kPinned) && is_linear && first.place >= 0)
    pinned_ |= first.symbols;
}

void Lengths::pin(const Dim& dim) {
  if (is_sealed_) return;
  for (std::size_t symbol = 0; symbol < places_.size(); ++symbol) {
    if ((dim.symbols() >> symbol & 1) != 0) pinned_by.try_emplace(places_[symbol], asker);
  }
  record(dim - dim.present_, Guard::kPinned);
}

void Lengths::pin_symbols(SymbolSet symbols) {
  for (std::size_t number = 1; number < variables_.size(); ++number) {
    if (variables_[number].place < 0 || (variables_[number].symbols & symbols) == 0) continue;
    (void)intern(Polynomial{{{static_cast<std::uint8_t>(number)}, 1}}).value().pin();
  }
}

std::vector<Guard> Lengths::take_guards() {
  recorded_.clear();
  return std::exchange(guards_, {});
}

bool Lengths::holds_throughout(const Guard& guard, SymbolSet symbols, Index low, Index high) const {
  const SymbolSet own = expressions_[guard.expression.expression_].symbols;
  if ((own & symbols) == 0) return true;
  if ((own & symbols & pinned_) != 0) return false;
  std::vector<Interval> ranges{{1, 1}};
  for (const Variable& variable : std::span(variables_).subspan(1)) {
    const auto present = static_cast<double>(variable.present);
    if ((variable.symbols & symbols) == 0) {
      ranges.push_back({present, present});
    } else {
      ranges.push_back(variable.place < 0
                           ? quotient_bounds(variable, ranges)
                           : Interval{static_cast<double>(low), static_cast<double>(high)});
    }
  }
  return is_sure(guard.kind, bounds(guard.expression, ranges));
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only the variables that exist are set.
Binding::Binding(const Lengths& table, std::span<const Index> lengths) noexcept
    : table_(table), lengths_(lengths) {
  for (std::size_t number = 1; number < table.variables_.size(); ++number) {
    const Lengths::Variable& variable = table.variables_[number];
    variables_[number] =
        variable.place >= 0
            ? lengths[variable.place]
            : floor_div((*this)(variable.dividend), std::max<Index>(1, (*this)(variable.divisor)));
  }
}

bool Binding::passes_guards() const noexcept {
  for (std::size_t place = 0; place < lengths_.size(); ++place) {
    const Index length = lengths_[place];
    if (length != table_.present_[place] &&
        (table_.symbol_at_[place] < 0 || length < 2 || length > kMaxTensorBytes))
      return false;
  }
  return std::ranges::all_of(table_.guards_, [&](const Guard& guard) {
    const Index value = (*this)(guard.expression);
    if (value == kOverflow) return false;
    if (guard.kind == Guard::kNotNegative || guard.kind == Guard::kFits) return value >= 0;
    return (value != 0) == (guard.kind == Guard::kNotZero);
  });
}

Index Binding::operator()(const Dim& dim) const noexcept {
  if (dim.lengths_ == nullptr) return dim.present_;
  return evaluate_terms(table_.expressions_[dim.expression_].terms,
                        [&](int number) { return variables_[number]; });
}

Shape Binding::operator()(const Dims& shape) const {
  Shape bound(shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) bound[axis] = (*this)(shape[axis]);
  return bound;
}

}  // namespace rondel
