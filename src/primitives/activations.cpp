#include "primitives/activations.h"

#include <algorithm>
#include <cmath>

#include "primitives/arithmetic.h"
#include "primitives/backward.h"
#include "primitives/cast.h"
#include "primitives/cost.h"
#include "primitives/derivatives.h"
#include "primitives/series.h"

namespace rondel::ops {
namespace {

using enum kernels::UnaryKind;

// The vector kernels' functions, in float64.
double evaluate(const kernels::Unary& f, double x) noexcept {
  const auto clip = [](double v, double low, double high) {
    return std::min(std::max(v, low), high);
  };
  switch (f.kind) {
    case kAbs:
      return std::abs(x);
    case kAffine:
      return f.alpha * x + f.beta;
    case kCeil:
      return std::ceil(x);
    case kClip:
      return clip(x, f.alpha, f.beta);
    case kElu:
      return x < 0 ? f.alpha * std::expm1(x) : x;
    case kExp:
      return std::exp(x);
    case kFloor:
      return std::floor(x);
    case kHardSigmoid:
      return clip(f.alpha * x + f.beta, 0, 1);
    case kHardSwish:
      return x * clip(f.alpha * x + f.beta, 0, 1);
    case kLeakyRelu:
      return x < 0 ? f.alpha * x : x;
    case kNeg:
      return -x;
    case kReciprocal:
      return 1 / x;
    case kRelu:
      return std::max(x, 0.0);
    case kScaledTanh:
      return f.alpha * std::tanh(f.beta * x);
    case kSigmoid:
      return 1 / (1 + std::exp(-x));
    case kSoftsign:
      return x / (1 + std::abs(x));
    case kSqrt:
      return std::sqrt(x);
    case kSquare:
      return x * x;
    case kTanh:
      return std::tanh(x);
    case kThresholdedRelu:
      return x <= f.alpha ? 0 : x;
    case kIdentity:
      break;
  }
  return x;
}

}  // namespace

ValueId unary(Builder& b, const kernels::Unary& function, ValueId x) {
  if (b.dtype(x) == DType::kFloat32) return apply(b, function, x);
  expect_dtype(b, x, DType::kFloat64);
  const Index count = b.type(x).elements();
  const auto run = [=](const Call& call, Index step) {
    for (Index i = 0; i < count; ++i)
      call.out<double>(0, step)[i] = evaluate(function, call.in<double>(0, step)[i]);
  };
  OpaquePrimitive primitive = plain_primitive(run, cost::map_ns(count, 400));
  primitive.gradient = [function](Backward& d) { differentiate_unary(d, function); };
  return b.emit(std::move(primitive), {x}, b.type(x));
}

ValueId softplus(Builder& b, ValueId x) {
  const ValueId fraction = unary(b, {kExp}, unary(b, {kNeg}, unary(b, {kAbs}, x)));
  const GradientRule gradient = with_slope(slope_of::log1p);
  const ValueId bend = b.dtype(x) == DType::kFloat32
                           ? apply(b, kLog1pOfFractionRow, {fraction}, DType::kFloat32, gradient)
                           : map_floats(
                                 b, fraction, [](auto v) { return std::log1p(v); }, gradient);
  // At 0 a maximum has the slope of a half that the whole needs there, and Relu has none.
  return add(b, b.target().for_gradients ? maximum(b, x, like(b, x, 0)) : unary(b, {kRelu}, x),
             bend);
}

ValueId logarithm(Builder& b, ValueId x) {
  const auto gradient = [](Backward& d) { d.give(0, divide(d.b, d.gradient(), d.in())); };
  if (b.dtype(x) == DType::kFloat32) return apply(b, kLogRow, {x}, DType::kFloat32, gradient);
  return map_floats(
      b, x, [](auto v) { return std::log(v); }, gradient);
}

ValueId round_to_even(Builder& b, ValueId x) {
  return map_floats(
      b, x, [](auto v) { return std::rint(v); }, [](Backward& /*flat*/) {});
}

ValueId negative(Builder& b, ValueId x) {
  return holds_floats(b, x) ? unary(b, {kNeg}, x) : subtract(b, like(b, x, 0), x);
}

ValueId absolute(Builder& b, ValueId x) {
  if (kind_of(b.dtype(x)) == 'u') return x;
  return holds_floats(b, x) ? unary(b, {kAbs}, x) : maximum(b, x, negative(b, x));
}

ValueId error_function(Builder& b, ValueId x) {
  const GradientRule gradient = with_slope(slope_of::erf);
  if (b.dtype(x) == DType::kFloat32) return apply(b, kErfRow, {x}, DType::kFloat32, gradient);
  return map_floats(
      b, x, [](auto v) { return std::erf(v); }, gradient);
}

ValueId inverse_root(Builder& b, ValueId x, float epsilon) {
  return unary(b, {kReciprocal}, unary(b, {kSqrt}, add(b, x, like(b, x, epsilon))));
}

}  // namespace rondel::ops
