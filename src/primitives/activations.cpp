#include "primitives/activations.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "primitives/arithmetic.h"
#include "primitives/backward.h"
#include "primitives/cast.h"
#include "primitives/cost.h"
#include "primitives/derivatives.h"
#include "primitives/scalar_functions.h"

namespace rondel::ops {
namespace {

using enum kernels::UnaryKind;

// Within a few units in the last place. It has no branch, so that a loop over it gets vectors.
struct WideTanh {
  [[gnu::always_inline]] double operator()(double x) const noexcept {
    using std::bit_cast;
    constexpr double kBound = 20;  // Past it the result rounds to 1.
    const std::int64_t is_large = -std::int64_t{std::abs(x) > kBound};
    const double y = 2 * bit_cast<double>((bit_cast<std::int64_t>(std::abs(x)) & ~is_large) |
                                          (bit_cast<std::int64_t>(kBound) & is_large));
    // e^y - 1 is 2^n · (e^r - 1) + 2^n - 1. The rounder leaves the exponent of 2^n in the low bits,
    // and the first part of ln(2) multiplies exactly.
    constexpr double kRounder = 0x1.8p52 + 1023;
    const double shifted = y * std::numbers::log2e + kRounder;
    const double n = shifted - kRounder;
    const double r = y - n * 0x1.62e42feep-1 - n * 0x1.a39ef35793c76p-33;
    double series = 0;
    double factorial = 6227020800;
#pragma GCC unroll 12
    for (int power = 13; power > 1; --power) {
      series = series * r + 1 / factorial;
      factorial /= power;
    }
    const auto scale = bit_cast<double>(bit_cast<std::uint64_t>(shifted) << 52);
    const double less_one = scale * (r + r * r * series) + (scale - 1);
    return std::copysign(less_one / (less_one + 2), x);
  }
};

// The vector kernels' functions, in float64.
[[gnu::always_inline]] inline double evaluate(const kernels::Unary& f, double x) noexcept {
  const auto clip = [](double v, double low, double high) {
    return std::min(std::max(v, low), high);
  };
  switch (f.kind) {
    case kAbs:
      return std::abs(x);
    case kAcos:
      return std::acos(x);
    case kAffine:
      return f.alpha * x + f.beta;
    case kAsin:
      return std::asin(x);
    case kAtan:
      return std::atan(x);
    case kCeil:
      return std::ceil(x);
    case kClip:
      return clip(x, f.alpha, f.beta);
    case kCos:
      return std::cos(x);
    case kElu:
      return x < 0 ? f.alpha * std::expm1(x) : x;
    case kErf:
      return std::erf(x);
    case kExp:
      return std::exp(x);
    case kFloor:
      return std::floor(x);
    case kGelu:
      return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case kHardSigmoid:
      return clip(f.alpha * x + f.beta, 0, 1);
    case kHardSwish:
      return x * clip(f.alpha * x + f.beta, 0, 1);
    case kLeakyRelu:
      return x < 0 ? f.alpha * x : x;
    case kLog:
      return std::log(x);
    case kNeg:
      return -x;
    case kReciprocal:
      return 1 / x;
    case kRelu:
      return std::max(x, 0.0);
    case kRound:
      return std::rint(x);
    case kScaledTanh:
      return f.alpha * std::tanh(f.beta * x);
    case kSigmoid:
      return 1 / (1 + std::exp(-x));
    case kSign:
      return std::abs(x) > 0 ? std::copysign(1.0, x) : x;
    case kSin:
      return std::sin(x);
    case kSoftplus:
      return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case kSoftsign:
      return x / (1 + std::abs(x));
    case kSqrt:
      return std::sqrt(x);
    case kSquare:
      return x * x;
    case kSwish:
      return x / (1 + std::exp(-x));
    case kTanh:
      return WideTanh{}(x);
    case kThresholdedRelu:
      return x <= f.alpha ? 0 : x;
    case kIdentity:
      break;
  }
  return x;
}

// With the kind fixed, so that the choice among them is not made for each element.
template <std::size_t kKind>
void evaluate_all(kernels::Unary f, const double* x, double* y, Index count) noexcept {
  f.kind = static_cast<kernels::UnaryKind>(kKind);
  if (f.kind == kTanh && runs_dense_rows()) return dense_row<WideTanh>(count, y, x);
  for (Index i = 0; i < count; ++i) y[i] = evaluate(f, x[i]);
}

// UnaryMap on float64.
struct WideUnaryMap final : Elementwise {
  explicit WideUnaryMap(const kernels::Unary& f) : function(f) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& /*target*/) const override {
    constexpr auto kLoops = []<std::size_t... kKind>(std::index_sequence<kKind...>) {
      return std::array{evaluate_all<kKind>...};
    }
    (std::make_index_sequence<kernels::kUnaryKinds>{});
    const Index count = node.out().elements();
    const auto run = [count, f = function, loop = kLoops.at(static_cast<int>(function.kind))](
                         const Call& call, Index step) {
      loop(f, call.in<double>(0, step), call.out<double>(0, step), count);
    };
    return {.run = each_step(run), .step_ns = 20 * unary_ns(function, count)};
  }

  void differentiate(Backward& d) const override { differentiate_unary(d, function); }

  kernels::Unary function;
};

struct IntegerMagnitude {
  template <class T>
  T operator()(T x) const noexcept {
    return std::max(x, scalar::Subtract{}(T{0}, x));
  }
};

}  // namespace

ValueId unary(Builder& b, const kernels::Unary& function, ValueId x) {
  if (b.dtype(x) == DType::kFloat32) return apply(b, function, x);
  expect_dtype(b, x, DType::kFloat64);
  return b.emit(WideUnaryMap(function), {x}, b.symbolic_type(x));
}

ValueId softplus(Builder& b, ValueId x) { return unary(b, {kSoftplus}, x); }
ValueId logarithm(Builder& b, ValueId x) { return unary(b, {kLog}, x); }
ValueId round_to_even(Builder& b, ValueId x) { return unary(b, {kRound}, x); }

ValueId negative(Builder& b, ValueId x) {
  return holds_floats(b, x) ? unary(b, {kNeg}, x) : subtract(b, like(b, x, 0), x);
}

ValueId absolute(Builder& b, ValueId x) {
  if (kind_of(b.dtype(x)) == 'u') return x;
  if (holds_floats(b, x)) return unary(b, {kAbs}, x);
  const auto row = []<class T>(T) -> ScalarMap::Row { return scalar_row<IntegerMagnitude, T>; };
  return apply(b, visit_dtype(b.dtype(x), row), {x}, b.dtype(x));
}

ValueId inverse_root(Builder& b, ValueId x, float epsilon) {
  return unary(b, {kReciprocal}, unary(b, {kSqrt}, add(b, x, like(b, x, epsilon))));
}

}  // namespace rondel::ops
