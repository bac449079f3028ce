// Extents that are numbers, or expressions in a call's free lengths.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "base/tensor_type.h"

namespace rondel {

class Lengths;

// A bit for each symbol of one Lengths.
using SymbolSet = std::uint64_t;

// A Dim also carries its value in the call that is being planned, so every question about it has an
// answer. Each comparison records that answer as a guard in the Lengths that the Dim came from, and
// a plan serves the calls that pass its guards. The Lengths must outlive the Dim.
class Dim {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): a number is a Dim.
  constexpr Dim(Index value = 0) noexcept : present_(value) {}

  // The value in the call that is being planned. Use it only for messages and estimates.
  [[nodiscard]] Index present() const noexcept { return present_; }
  // The same value, with a guard that it stays so. That is slow for other lengths, but never wrong.
  [[nodiscard]] Index pin() const { return lengths_ == nullptr ? present_ : pin_expression(); }

  // Those that it depends on and that have not been pinned.
  [[nodiscard]] SymbolSet symbols() const noexcept {
    return lengths_ == nullptr ? 0 : free_symbols();
  }
  [[nodiscard]] bool is_constant() const noexcept { return symbols() == 0; }
  // Whether the two are equal for all lengths by their form alone. It leaves no guard.
  [[nodiscard]] bool is(const Dim& other) const noexcept;
  // Whether an element type that holds the numbers from `low` to `high` can hold it.
  [[nodiscard]] bool fits(Index low, Index high) const;

  // Arithmetic on numbers wraps round.
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  // Rounds down. The divisor must be positive.
  friend Dim operator/(const Dim& a, const Dim& b);
  friend bool operator==(const Dim& a, const Dim& b);
  friend bool operator<(const Dim& a, const Dim& b);
  friend bool operator>(const Dim& a, const Dim& b) { return b < a; }
  friend bool operator<=(const Dim& a, const Dim& b) { return !(b < a); }
  friend bool operator>=(const Dim& a, const Dim& b) { return !(a < b); }

 private:
  friend class Lengths;
  friend class Binding;

  Dim(Index value, Lengths* lengths, int expression) noexcept
      : present_(value), lengths_(lengths), expression_(expression) {}
  [[nodiscard]] Index pin_expression() const;
  [[nodiscard]] SymbolSet free_symbols() const noexcept;
  // The Lengths of whichever is not a constant, or null.
  [[nodiscard]] static Lengths* owner(const Dim& a, const Dim& b) noexcept;

  Index present_;
  Lengths* lengths_ = nullptr;
  int expression_ = 0;
};

// A shape of Dims. Comparing two of them leaves guards.
struct Dims : std::vector<Dim> {
  using vector::vector;
  Dims() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): as for Dim.
  Dims(const Shape& shape) : vector(shape.begin(), shape.end()) {}

  [[nodiscard]] Shape present() const;
  [[nodiscard]] Shape pin() const;
  [[nodiscard]] SymbolSet symbols() const noexcept;
  [[nodiscard]] bool is(const Dims& other) const noexcept;
};

struct SymbolicType {
  SymbolicType(DType element, Dims extents) : dtype(element), shape(std::move(extents)) {}
  // NOLINTNEXTLINE(google-explicit-constructor): as for Dim.
  SymbolicType(const TensorType& type) : dtype(type.dtype), shape(type.shape) {}

  [[nodiscard]] TensorType present() const { return {dtype, shape.present()}; }
  bool operator==(const SymbolicType&) const = default;

  DType dtype;
  Dims shape;
};

struct SymbolicTypes : std::vector<SymbolicType> {
  SymbolicTypes() = default;
  SymbolicTypes(std::initializer_list<SymbolicType> types) : vector(types) {}
  // NOLINTNEXTLINE(google-explicit-constructor): as for Dim.
  SymbolicTypes(const std::vector<TensorType>& types) : vector(types.begin(), types.end()) {}
};

// The divisor must be positive.
[[nodiscard]] constexpr Index floor_div(Index a, Index b) noexcept {
  return a / b - (a % b < 0 ? 1 : 0);
}

// These do for Dims what their namesakes in base/tensor_type.h do for a Shape.
[[nodiscard]] Dim product(const Dims& shape, Index begin, Index end);
[[nodiscard]] inline Dim product(const Dims& shape) { return product(shape, 0, std::ssize(shape)); }
[[nodiscard]] Dims broadcast_shapes(const Dims& a, const Dims& b);
[[nodiscard]] Dims with_extent(Dims shape, Index axis, Dim extent);
[[nodiscard]] Dims with_axis(Dims shape, Index axis, Dim extent);
[[nodiscard]] Dims without_axis(Dims shape, Index axis);
[[nodiscard]] Dims joined(Dims head, const Dims& tail);
[[nodiscard]] inline Dim ceil_div(const Dim& a, const Dim& b) { return (a + b - 1) / b; }
[[nodiscard]] inline std::string to_string(const Dims& shape) { return to_string(shape.present()); }
[[nodiscard]] inline std::string to_string(const SymbolicType& type) {
  return to_string(type.present());
}

}  // namespace rondel
