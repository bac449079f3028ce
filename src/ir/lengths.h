// The free lengths of a call as symbols, and the guards that planning has put on them.
#pragma once

#include <array>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ir/dim.h"
#include "ir/polynomial.h"

namespace rondel {

// The answer to a question that planning asked about an expression.
struct Guard {
  enum Kind : std::uint8_t {
    kNotNegative,
    kZero,
    kNotZero,
    kPinned,  // It is zero, because some code read a Dim as a plain number.
    kFits,    // It is not negative, because an element type has to hold a Dim.
  };

  Dim expression;
  Kind kind = kZero;
};

// An expression is a polynomial whose variables are symbols and rounded quotients. One that would
// grow past a limit is pinned instead. Until seal(), only one thread may use this object or its
// Dims.
class Lengths {
 public:
  Lengths() = default;
  Lengths(const Lengths&) = delete;
  Lengths& operator=(const Lengths&) = delete;

  // Adds the call's next length. A free one of 2 or more becomes a symbol, which stands for any
  // such length. Extents of 0 and 1 decide so much that each gets a plan of its own.
  Dim add(Index value, bool is_free);
  // Drops the guards that always hold. From now on none is added, and pin() only reads a value.
  void seal();

  void pin_all() { pin_symbols(~SymbolSet{0}); }

  // The lengths that were added.
  [[nodiscard]] const Shape& present() const noexcept { return present_; }
  // The symbols whose lengths differ between two calls that this object's guards let through.
  [[nodiscard]] SymbolSet differences(std::span<const Index> a,
                                      std::span<const Index> b) const noexcept;
  // The length that each symbol stands for, by its place among those added.
  [[nodiscard]] const std::vector<int>& places() const noexcept { return places_; }

  // The guards since the last call of this function, which are then forgotten.
  [[nodiscard]] std::vector<Guard> take_guards();
  // Whether the guard is sure to hold while those symbols have any lengths from `low` to `high`,
  // and all others their present ones.
  [[nodiscard]] bool holds_throughout(const Guard& guard, SymbolSet symbols, Index low,
                                      Index high) const;

  // The label of the node that is being lowered.
  std::string asker;
  // For each length that was read as a plain number, by its place: the first node that did so.
  std::map<int, std::string> pinned_by;

 private:
  friend class Dim;
  friend class Binding;
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator/(const Dim& a, const Dim& b);
  friend bool operator==(const Dim& a, const Dim& b);
  friend bool operator<(const Dim& a, const Dim& b);

  static constexpr std::size_t kMaxVariables = 160;

  struct Interval {
    double low = 0;
    double high = 0;
  };

  struct Variable {
    int place = -1;  // For a symbol. Otherwise it is the quotient of the next two.
    Dim dividend{};
    Dim divisor{};
    SymbolSet symbols = 0;
    Index present = 0;
  };

  struct Expression {
    ir::Polynomial terms;
    SymbolSet symbols = 0;
  };

  [[nodiscard]] SymbolSet symbols_of(int expression) const noexcept {
    return expressions_[expression].symbols & ~pinned_;
  }
  [[nodiscard]] ir::Polynomial terms_of(const Dim& dim) const;
  [[nodiscard]] std::optional<Dim> intern(std::optional<ir::Polynomial> terms);
  [[nodiscard]] std::optional<Dim> rounded_quotient(const Dim& dividend, const Dim& divisor);
  [[nodiscard]] Interval bounds(const Dim& dim, const std::vector<Interval>& variables) const;
  [[nodiscard]] Interval quotient_bounds(const Variable& quotient,
                                         const std::vector<Interval>& variables) const;
  [[nodiscard]] static bool is_sure(Guard::Kind kind, Interval bounds) noexcept;

  [[nodiscard]] Dim sum(const Dim& a, const Dim& b, Index factor_of_b);
  // For comparisons: it has the sign of a - b, also where one of them is a huge number.
  [[nodiscard]] Dim difference(const Dim& a, const Dim& b);
  [[nodiscard]] Dim product(const Dim& a, const Dim& b);
  [[nodiscard]] Dim quotient(const Dim& a, const Dim& b);
  void record(const Dim& expression, Guard::Kind kind);
  void pin(const Dim& dim);
  void pin_symbols(SymbolSet symbols);

  Shape present_;
  std::vector<int> places_;
  std::vector<int> symbol_at_;            // For each length, its symbol or -1.
  std::vector<Variable> variables_{1};    // The first stands for none.
  std::vector<Interval> ranges_{{1, 1}};  // Of the variables, over all lengths.
  std::vector<Expression> expressions_;
  std::map<ir::Polynomial, int> numbers_;
  std::vector<Guard> guards_;
  std::set<std::pair<int, Guard::Kind>> recorded_;
  SymbolSet pinned_ = 0;
  bool is_sealed_ = false;
};

// The values of a Lengths' expressions in some call. It refers to both, and allocates nothing.
class Binding {
 public:
  Binding(const Lengths& table, std::span<const Index> lengths) noexcept;

  [[nodiscard]] bool passes_guards() const noexcept;
  // A result that would overflow is given as a number that is over every limit.
  [[nodiscard]] Index operator()(const Dim& dim) const noexcept;
  [[nodiscard]] Shape operator()(const Dims& shape) const;

  [[nodiscard]] const Lengths& table() const noexcept { return table_; }
  [[nodiscard]] std::span<const Index> lengths() const noexcept { return lengths_; }

 private:
  const Lengths& table_;
  std::span<const Index> lengths_;
  std::array<Index, Lengths::kMaxVariables> variables_;
};

}  // namespace rondel
