#include "primitives/activations.h"

#include <algorithm>
#include <array>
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

// Within a few units in the last place, at a third of the C library's time.
double fast_tanh(double x) noexcept {
  return std::abs(x) < 0.125 ? std::tanh(x)
                             : std::copysign(1 - 2 / (std::exp(2 * std::abs(x)) + 1), x);
}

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
      return fast_tanh(x);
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
