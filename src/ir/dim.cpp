#include "ir/dim.h"

#include <algorithm>

#include "base/fail.h"
#include "ir/lengths.h"

namespace rondel {
namespace {

std::uint64_t bits_of(const Dim& dim) noexcept { return static_cast<std::uint64_t>(dim.present()); }

}  // namespace

Lengths* Dim::owner(const Dim& a, const Dim& b) noexcept {
  if (!a.is_constant()) return a.lengths_;
  return b.is_constant() ? nullptr : b.lengths_;
}

SymbolSet Dim::free_symbols() const noexcept { return lengths_->symbols_of(expression_); }

Index Dim::pin_expression() const {
  if (!is_constant()) lengths_->pin(*this);
  return present_;
}

bool Dim::is(const Dim& other) const noexcept {
  if (present_ != other.present_) return false;
  return owner(*this, other) == nullptr ||
         (lengths_ == other.lengths_ && expression_ == other.expression_);
}

bool Dim::fits(Index low, Index high) const {
  if (present_ < low || present_ > high) return *this >= low && *this <= high;
  if (!is_constant()) {
    lengths_->record(*this - low, Guard::kFits);
    lengths_->record(high - *this, Guard::kFits);
  }
  return true;
}

Dim operator+(const Dim& a, const Dim& b) {
  Lengths* lengths = Dim::owner(a, b);
  return lengths != nullptr ? lengths->sum(a, b, 1) : static_cast<Index>(bits_of(a) + bits_of(b));
}

Dim operator-(const Dim& a, const Dim& b) {
  Lengths* lengths = Dim::owner(a, b);
  return lengths != nullptr ? lengths->sum(a, b, -1) : static_cast<Index>(bits_of(a) - bits_of(b));
}

Dim operator*(const Dim& a, const Dim& b) {
  Lengths* lengths = Dim::owner(a, b);
  return lengths != nullptr ? lengths->product(a, b) : static_cast<Index>(bits_of(a) * bits_of(b));
}

Dim operator/(const Dim& a, const Dim& b) {
  Lengths* lengths = Dim::owner(a, b);
  return lengths != nullptr ? lengths->quotient(a, b) : floor_div(a.present_, b.present_);
}

bool operator==(const Dim& a, const Dim& b) {
  Lengths* lengths = Dim::owner(a, b);
  const bool answer = a.present_ == b.present_;
  if (lengths != nullptr && !a.is(b))
    lengths->record(lengths->difference(a, b), answer ? Guard::kZero : Guard::kNotZero);
  return answer;
}

bool operator<(const Dim& a, const Dim& b) {
  Lengths* lengths = Dim::owner(a, b);
  const bool answer = a.present_ < b.present_;
  if (lengths != nullptr) {
    lengths->record(answer ? lengths->difference(b, a) - 1 : lengths->difference(a, b),
                    Guard::kNotNegative);
  }
  return answer;
}

Shape Dims::present() const {
  Shape shape(size());
  std::ranges::transform(*this, shape.begin(), &Dim::present);
  return shape;
}

Shape Dims::pin() const {
  Shape shape(size());
  std::ranges::transform(*this, shape.begin(), &Dim::pin);
  return shape;
}

SymbolSet Dims::symbols() const noexcept {
  SymbolSet all = 0;
  for (const Dim& dim : *this) all |= dim.symbols();
  return all;
}

bool Dims::is(const Dims& other) const noexcept {
  return std::ranges::equal(*this, other, &Dim::is);
}

Dim product(const Dims& shape, Index begin, Index end) {
  Dim result = 1;
  for (Index axis = begin; axis < end; ++axis) result = result * shape[axis];
  return result;
}

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  for (std::size_t i = 0; i < shorter.size(); ++i) {
    Dim& extent = result[result.size() - shorter.size() + i];
    if (shorter[i].is(1) || extent.is(shorter[i])) continue;
    if (extent == 1) {
      extent = shorter[i];
    } else if (shorter[i] != 1 && shorter[i] != extent) {
      fail(ErrorCode::kInvalidInput, "expected shapes that broadcast together, got {} and {}",
           to_string(a), to_string(b));
    }
  }
  return result;
}

Dims with_extent(Dims shape, Index axis, Dim extent) {
  shape[axis] = extent;
  return shape;
}

Dims with_axis(Dims shape, Index axis, Dim extent) {
  shape.insert(shape.begin() + axis, extent);
  return shape;
}

Dims without_axis(Dims shape, Index axis) {
  shape.erase(shape.begin() + axis);
  return shape;
}

Dims joined(Dims head, const Dims& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

}  // namespace rondel
