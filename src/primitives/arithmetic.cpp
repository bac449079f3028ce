#include "primitives/arithmetic.h"

#include <array>
#include <cmath>

#include "base/string_elements.h"
#include "primitives/activations.h"
#include "primitives/backward.h"
#include "primitives/elementwise.h"
#include "primitives/length_tensor.h"
#include "primitives/movement.h"
#include "primitives/scalar_functions.h"

namespace rondel::ops {
namespace {

using kernels::BinaryKind;
using kernels::UnaryKind;

template <class F>
ScalarMap::Row pair_row(DType dtype) {
  if (std::is_same_v<F, scalar::Divide> && dtype == DType::kInt32)
    return quick_scalar_row<scalar::DivideAsDoubles, scalar::Divide, std::int32_t, std::int32_t>;
  return visit_dtype(dtype, []<class T>(T) -> ScalarMap::Row { return scalar_row<F, T, T>; });
}

ValueId negated(Builder& b, ValueId x) { return unary(b, {UnaryKind::kNeg}, x); }

// Of one operand, before it is summed over the axes that broadcast that.
ValueId operand_gradient(Backward& d, BinaryKind kind, int input) {
  Builder& b = d.b;
  const ValueId dy = d.gradient();
  const ValueId own = d.in(input);
  const ValueId other = d.in(1 - input);
  switch (kind) {
    case BinaryKind::kAdd:
      break;
    case BinaryKind::kSub:
      return input == 0 ? dy : negated(b, dy);
    case BinaryKind::kMul:
      return multiply(b, dy, other);
    case BinaryKind::kDiv:
      return input == 0 ? divide(b, dy, other)
                        : multiply(b, dy, negated(b, divide(b, d.out(), own)));
    case BinaryKind::kMin:
    case BinaryKind::kMax: {  // Equal operands share it.
      const ValueId share = where(b, equal(b, own, other), like(b, dy, 0.5), like(b, dy, 1));
      return where(b, equal(b, own, d.out()), multiply(b, dy, share), like(b, dy, 0));
    }
    case BinaryKind::kPRelu:
      return where(b, less(b, like(b, dy, 0), d.in(0)), input == 0 ? dy : like(b, dy, 0),
                   multiply(b, dy, other));
  }
  return dy;
}

void differentiate_pair(Backward& d, BinaryKind kind) {
  for (const int input : {0, 1}) {
    if (d.wants(input)) d.give(input, operand_gradient(d, kind, input));
  }
}

void differentiate_remainder(Backward& d) {
  Builder& b = d.b;
  const ValueId times = divide(b, subtract(b, d.out(), d.in(0)), d.in(1));
  d.give(0, d.gradient());
  d.give(1, multiply(b, d.gradient(), times));
}

// The exponent has a gradient only where the base is positive: the 2 of a square is
// often an initializer, and a NaN there would spoil an update of all the weights.
void differentiate_power(Backward& d) {
  Builder& b = d.b;
  const ValueId x = d.in(0);
  const ValueId exponent = cast(b, d.in(1), b.dtype(x));
  const ValueId zero = like(b, x, 0);
  const ValueId lower = power(b, x, subtract(b, exponent, like(b, x, 1)));
  const ValueId by_base = where(b, equal(b, exponent, zero), zero, multiply(b, exponent, lower));
  const ValueId by_exponent =
      where(b, less(b, zero, x), multiply(b, d.out(), logarithm(b, x)), zero);
  d.give(0, multiply(b, d.gradient(), by_base));
  d.give(1, cast(b, multiply(b, d.gradient(), by_exponent), b.dtype(d.in(1))));
}

void differentiate_where(Backward& d) {
  const ValueId zero = like(d.b, d.gradient(), 0);
  d.give(1, where(d.b, d.in(0), d.gradient(), zero));
  d.give(2, where(d.b, d.in(0), zero, d.gradient()));
}

// What F does to two lengths. It is empty where that is left to a kernel.
template <class F>
std::optional<Dim> on_lengths(const Dim& x, const Dim& y) {
  using std::is_same_v;
  if constexpr (is_same_v<F, scalar::Add>) return x + y;
  if constexpr (is_same_v<F, scalar::Subtract>) return x - y;
  if constexpr (is_same_v<F, scalar::Multiply>) return x * y;
  if constexpr (is_same_v<F, scalar::Min>) return std::min(x, y);
  if constexpr (is_same_v<F, scalar::Max>) return std::max(x, y);
  if constexpr (is_same_v<F, scalar::Test<std::less<>>>) return x < y ? 1 : 0;
  if constexpr (is_same_v<F, scalar::Test<std::less_equal<>>>) return x <= y ? 1 : 0;
  if constexpr (is_same_v<F, scalar::Test<std::equal_to<>>>) return x == y ? 1 : 0;
  if (y <= 0) return std::nullopt;
  const Dim towards_zero =
      is_same_v<F, scalar::Remainder<true>> || x >= 0 ? x / y : (x + y - 1) / y;
  return is_same_v<F, scalar::Divide> ? towards_zero : x - towards_zero * y;
}

template <class F>
ValueId apply_to_pair(Builder& b, ValueId x, ValueId y, DType output, GradientRule gradient = {}) {
  expect_dtype(b, y, b.dtype(x));
  const ValueId lengths =
      map_lengths(b, {x, y}, output, [](const Dims& d) { return on_lengths<F>(d[0], d[1]); });
  if (lengths != kAbsent) return lengths;
  return apply(b, pair_row<F>(b.dtype(x)), {x, y}, output, std::move(gradient));
}

ValueId apply_to_floats(Builder& b, BinaryKind kind, ValueId x, ValueId y) {
  expect_dtype(b, y, DType::kFloat32);
  return b.emit(BinaryMap(kind), {x, y}, {DType::kFloat32, broadcast_shapes(b.dims(x), b.dims(y))});
}

template <class F>
ValueId combine(Builder& b, BinaryKind kind, ValueId x, ValueId y) {
  if (b.dtype(x) == DType::kFloat32) return apply_to_floats(b, kind, x, y);
  return apply_to_pair<F>(b, x, y, b.dtype(x),
                          [kind](Backward& d) { differentiate_pair(d, kind); });
}

}  // namespace

void BinaryMap::differentiate(Backward& d) const { differentiate_pair(d, kind); }

ValueId add(Builder& b, ValueId x, ValueId y) {
  return combine<scalar::Add>(b, BinaryKind::kAdd, x, y);
}
ValueId subtract(Builder& b, ValueId x, ValueId y) {
  return combine<scalar::Subtract>(b, BinaryKind::kSub, x, y);
}
ValueId multiply(Builder& b, ValueId x, ValueId y) {
  return combine<scalar::Multiply>(b, BinaryKind::kMul, x, y);
}
ValueId divide(Builder& b, ValueId x, ValueId y) {
  return combine<scalar::Divide>(b, BinaryKind::kDiv, x, y);
}
ValueId minimum(Builder& b, ValueId x, ValueId y) {
  return combine<scalar::Min>(b, BinaryKind::kMin, x, y);
}
ValueId maximum(Builder& b, ValueId x, ValueId y) {
  return combine<scalar::Max>(b, BinaryKind::kMax, x, y);
}
ValueId less(Builder& b, ValueId x, ValueId y) {
  return apply_to_pair<scalar::Test<std::less<>>>(b, x, y, DType::kBool);
}

ScalarMap::Row less_row(DType dtype) { return pair_row<scalar::Test<std::less<>>>(dtype); }

ScalarMap::Row conjunction_row() {
  return scalar_row<scalar::Test<std::logical_and<>>, std::uint8_t, std::uint8_t>;
}

ValueId equal(Builder& b, ValueId x, ValueId y) {
  if (b.dtype(x) == DType::kString) {
    expect_dtype(b, y, DType::kString);
    const auto same_text = [](StringElement p, StringElement q) {
      return text_at(p) == text_at(q);
    };
    return apply(b, scalar_row<scalar::Test<decltype(same_text)>, StringElement, StringElement>,
                 {x, y}, DType::kBool);
  }
  return apply_to_pair<scalar::Test<std::equal_to<>>>(b, x, y, DType::kBool);
}
ValueId remainder(Builder& b, ValueId x, ValueId y) {
  return apply_to_pair<scalar::Remainder<true>>(b, x, y, b.dtype(x), differentiate_remainder);
}

ValueId power(Builder& b, ValueId x, ValueId exponent) {
  if (b.dtype(x) == DType::kFloat32 && product(b.dims(exponent)).is(1) &&
      b.rank(exponent) <= b.rank(x)) {
    const auto fixed = b.scalar_of(cast(b, exponent, DType::kFloat32));
    if (fixed == 2) return apply(b, {UnaryKind::kSquare}, x);
    if (fixed == 3) return multiply(b, apply(b, {UnaryKind::kSquare}, x), x);
    if (fixed == -1) return apply(b, {UnaryKind::kReciprocal}, x);
    if (fixed == 0.5) return apply(b, {UnaryKind::kSqrt}, x);
    // As spectra are compressed and expanded. A larger exponent would magnify the logarithm's
    // error.
    if (fixed && std::abs(*fixed) < 4 && *fixed != std::round(*fixed) && !b.target().for_gradients)
      return apply(b, {UnaryKind::kExp}, multiply(b, logarithm(b, x), b.scalar(*fixed)));
  }
  if (b.dtype(x) == DType::kFloat32 && b.dtype(exponent) == DType::kFloat32) {
    return apply(b, scalar_row<scalar::Power, float, float>, {x, exponent}, DType::kFloat32,
                 differentiate_power);
  }
  const auto row = []<class T>(T) -> ScalarMap::Row {
    return scalar_row<scalar::Power, T, double>;
  };
  return apply(b, visit_dtype(b.dtype(x), row), {x, cast(b, exponent, DType::kFloat64)}, b.dtype(x),
               differentiate_power);
}

ScalarMap::Row combining_row(BinaryKind kind, DType dtype) {
  if (kind == BinaryKind::kAdd) return pair_row<scalar::Add>(dtype);
  if (kind == BinaryKind::kMul) return pair_row<scalar::Multiply>(dtype);
  return kind == BinaryKind::kMin ? pair_row<scalar::Min>(dtype) : pair_row<scalar::Max>(dtype);
}

ValueId where(Builder& b, ValueId condition, ValueId yes, ValueId no) {
  expect_dtype(b, condition, DType::kBool);
  expect_dtype(b, no, b.dtype(yes));
  const ValueId lengths = map_lengths(b, {condition, yes, no}, b.dtype(yes), [](const Dims& d) {
    return std::optional(d[d[0] != 0 ? 1 : 2]);
  });
  if (lengths != kAbsent) return lengths;
  const auto row = []<class T>(T) -> ScalarMap::Row {
    return scalar_row<scalar::Choose, std::uint8_t, T, T>;
  };
  return apply(b, visit_element_size(static_cast<Index>(size_of(b.dtype(yes))), row),
               {condition, yes, no}, b.dtype(yes), differentiate_where);
}

ValueId less_or_equal(Builder& b, ValueId x, ValueId y) {
  return apply_to_pair<scalar::Test<std::less_equal<>>>(b, x, y, DType::kBool);
}

ValueId truncated_remainder(Builder& b, ValueId x, ValueId y) {
  return apply_to_pair<scalar::Remainder<false>>(b, x, y, b.dtype(x), differentiate_remainder);
}

ValueId prelu(Builder& b, ValueId x, ValueId slope) {
  return apply_to_floats(b, BinaryKind::kPRelu, x, slope);
}

}  // namespace rondel::ops
