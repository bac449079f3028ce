// Operators that apply a function to each element.
#include "ops/activations.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "ops/arithmetic.h"
#include "ops/backward.h"
#include "ops/cast.h"
#include "ops/cost.h"
#include "ops/derivatives.h"
#include "ops/elementwise.h"
#include "ops/op_table.h"
#include "ops/plain.h"
#include "ops/series.h"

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

// F is a lambda that takes a float or a double.
template <class F>
ValueId map_floats(Builder& b, ValueId x, F /*function*/, GradientRule gradient) {
  const auto row = []<class T>(T) -> ScalarMap::Row { return scalar_row<F, T>; };
  return apply(b, visit_float(b.dtype(x), row), {x}, b.dtype(x), std::move(gradient));
}

template <double (*kFunction)(double), double (*kSlope)(double)>
Values lower_function(Site& op) {
  return {map_floats(
      op.b, op.floats(0), []<class T>(T x) { return static_cast<T>(kFunction(x)); },
      with_slope(kSlope))};
}

template <ValueId (*kApply)(Builder&, ValueId)>
Values lower_with(Site& op) {
  return {kApply(op.b, op.floats(0))};
}

template <kernels::UnaryKind kKind>
Values lower_plain(Site& op) {
  return {unary(op.b, {kKind}, op.floats(0))};
}

Values with_parameters(Site& op, kernels::UnaryKind kind, float alpha, float beta = 0) {
  return {unary(op.b, {kind, op.get<float>("alpha", alpha), op.get<float>("beta", beta)},
                op.floats(0))};
}

bool holds_floats(const Builder& b, ValueId x) { return kind_of(b.dtype(x)) == 'f'; }
ValueId scaled_by(Builder& b, ValueId x, double factor) {
  return multiply(b, x, like(b, x, factor));
}

ValueId negative(Builder& b, ValueId x) {
  return holds_floats(b, x) ? unary(b, {kNeg}, x) : subtract(b, like(b, x, 0), x);
}

ValueId error_function(Builder& b, ValueId x) {
  const GradientRule gradient = with_slope(slope_of::erf);
  if (b.dtype(x) == DType::kFloat32) return apply(b, kErfRow, {x}, DType::kFloat32, gradient);
  return map_floats(
      b, x, [](auto v) { return std::erf(v); }, gradient);
}

Values lower_relu(Site& op) {
  const ValueId x = op.input(0);
  return holds_floats(op.b, x) ? lower_plain<kRelu>(op)
                               : Values{maximum(op.b, x, like(op.b, x, 0))};
}

Values lower_clip(Site& op) {
  const auto bound = [&](int input, const char* attribute, float otherwise) {
    return op.has(input) ? op.b.scalar_of(op.input(input)) : op.get<float>(attribute, otherwise);
  };
  const auto low = bound(1, "min", std::numeric_limits<float>::lowest());
  const auto high = bound(2, "max", std::numeric_limits<float>::max());
  if (op.opset() < 11 || (op.b.dtype(op.input(0)) == DType::kFloat32 && low && high)) {
    return {unary(op.b, {kClip, low.value_or(0), high.value_or(0)}, op.floats(0))};
  }
  ValueId x = op.input(0);
  if (op.has(1)) x = maximum(op.b, x, op.input(1));
  if (op.has(2)) x = minimum(op.b, x, op.input(2));
  return {x};
}

Values lower_hard_swish(Site& op) {
  Builder& b = op.b;
  const ValueId x = op.floats(0);
  if (b.dtype(x) == DType::kFloat32) return {unary(b, {kHardSwish, 1.0F / 6, 0.5F}, x)};
  return {multiply(b, x, unary(b, {kHardSigmoid, 1, 0.5F}, scaled_by(b, x, 1.0 / 6)))};
}

Values lower_selu(Site& op) {
  const ValueId elu = with_parameters(op, kElu, 1.67326319217681884765625F)[0];
  return {scaled_by(op.b, elu, op.get<float>("gamma", 1.05070102214813232421875F))};
}

Values lower_celu(Site& op) {
  Builder& b = op.b;
  const ValueId x = op.floats(0);
  const double alpha = op.get<float>("alpha", 1);
  // The sum below has two corners at 0, where the function has none.
  if (b.target().for_gradients && alpha > 0)
    return {scaled_by(b, unary(b, {kElu, 1}, scaled_by(b, x, 1 / alpha)), alpha)};
  const ValueId bent = unary(b, {kExp}, scaled_by(b, x, 1 / alpha));
  const ValueId below = scaled_by(b, subtract(b, bent, like(b, x, 1)), alpha);
  return {add(b, unary(b, {kRelu}, x), minimum(b, below, like(b, x, 0)))};
}

Values lower_gelu(Site& op) {
  Builder& b = op.b;
  const ValueId x = op.floats(0);
  if (op.choice("approximate", {"none", "tanh"}) == 0) {
    const ValueId spread = error_function(b, scaled_by(b, x, std::numbers::sqrt2 / 2));
    return {multiply(b, x, unary(b, {kAffine, 0.5F, 0.5F}, spread))};
  }
  // (1 + tanh(u)) / 2 is the sigmoid of 2u.
  const double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const ValueId factor =
      add(b, scaled_by(b, unary(b, {kSquare}, x), 0.044715 * slope), like(b, x, slope));
  return {multiply(b, x, unary(b, {kSigmoid}, multiply(b, x, factor)))};
}

ValueId mish(Builder& b, ValueId x) { return multiply(b, x, unary(b, {kTanh}, softplus(b, x))); }

Values lower_swish(Site& op) {
  const ValueId x = op.floats(0);
  return {
      multiply(op.b, x, unary(op.b, {kSigmoid}, scaled_by(op.b, x, op.get<float>("alpha", 1))))};
}

Values lower_shrink(Site& op) {
  Builder& b = op.b;
  const ValueId x = cast(b, op.input(0), DType::kFloat64);
  const double limit = op.get<float>("lambd", 0.5F);
  const ValueId bias = like(b, x, op.get<float>("bias", 0));
  const ValueId above =
      where(b, less(b, like(b, x, limit), x), subtract(b, x, bias), like(b, x, 0));
  return {cast(b, where(b, less(b, x, like(b, x, -limit)), add(b, x, bias), above),
               b.dtype(op.input(0)))};
}

Values lower_sign(Site& op) {
  Builder& b = op.b;
  const ValueId x = op.input(0);
  const ValueId zero = like(b, x, 0);
  // Zero and NaN stay as they are, but pass on no gradient.
  const ValueId rest = b.target().for_gradients && holds_floats(b, x) ? unary(b, {kFloor}, x) : x;
  return {
      where(b, less(b, zero, x), like(b, x, 1), where(b, less(b, x, zero), like(b, x, -1), rest))};
}

Values lower_is_nan(Site& op) {
  return {where(op.b, equal(op.b, op.floats(0), op.floats(0)), op.b.boolean(false),
                op.b.boolean(true))};
}

Values lower_is_inf(Site& op) {
  Builder& b = op.b;
  const ValueId x = op.floats(0);
  const auto detected = [&](const char* attribute, double sign) {
    // Nothing equals NaN.
    using Double = std::numeric_limits<double>;
    return equal(
        b, x,
        like(b, x, op.flag(attribute, true) ? sign * Double::infinity() : Double::quiet_NaN()));
  };
  return {
      where(b, detected("detect_positive", 1), b.boolean(true), detected("detect_negative", -1))};
}

constexpr std::array kActivationRows{
    OpDef{"Abs", 1, [](Site& op) { return Values{absolute(op.b, op.input(0))}; }},
    OpDef{"Acos", 1, lower_function<std::acos, slope_of::acos>},
    OpDef{"Acosh", 1, lower_function<std::acosh, slope_of::acosh>},
    OpDef{"Asin", 1, lower_function<std::asin, slope_of::asin>},
    OpDef{"Asinh", 1, lower_function<std::asinh, slope_of::asinh>},
    OpDef{"Atan", 1, lower_function<std::atan, slope_of::atan>},
    OpDef{"Atanh", 1, lower_function<std::atanh, slope_of::atanh>},
    OpDef{"Ceil", 1, lower_plain<kCeil>},
    OpDef{"Celu", 1, lower_celu, "alpha"},
    OpDef{"Clip", 3, lower_clip},
    OpDef{"Cos", 1, lower_function<std::cos, slope_of::cos>},
    OpDef{"Cosh", 1, lower_function<std::cosh, slope_of::cosh>},
    OpDef{"Elu", 1, [](Site& op) { return with_parameters(op, kElu, 1); }, "alpha"},
    OpDef{"Erf", 1, lower_with<error_function>},
    OpDef{"Exp", 1, lower_plain<kExp>},
    OpDef{"Expm1", 1, lower_function<std::expm1, slope_of::expm1>},
    OpDef{"Floor", 1, lower_plain<kFloor>},
    OpDef{"Gelu", 1, lower_gelu, "approximate"},
    OpDef{"HardSigmoid", 1, [](Site& op) { return with_parameters(op, kHardSigmoid, 0.2F, 0.5F); },
          "alpha beta"},
    OpDef{"HardSwish", 1, lower_hard_swish},
    OpDef{"IsInf", 1, lower_is_inf, "detect_negative detect_positive"},
    OpDef{"IsNaN", 1, lower_is_nan},
    OpDef{"LeakyRelu", 1, [](Site& op) { return with_parameters(op, kLeakyRelu, 0.01F); }, "alpha"},
    OpDef{"Log", 1, lower_with<logarithm>},
    OpDef{"Log1p", 1, lower_function<std::log1p, slope_of::log1p>},
    OpDef{"Mish", 1, lower_with<mish>},
    OpDef{"Neg", 1, [](Site& op) { return Values{negative(op.b, op.input(0))}; }},
    OpDef{"Reciprocal", 1, lower_plain<kReciprocal>},
    OpDef{"Relu", 1, lower_relu},
    OpDef{"Round", 1, lower_with<round_to_even>},
    OpDef{"Selu", 1, lower_selu, "alpha gamma"},
    OpDef{"Shrink", 1, lower_shrink, "bias lambd"},
    OpDef{"Sigmoid", 1, lower_plain<kSigmoid>},
    OpDef{"Sign", 1, lower_sign},
    OpDef{"Sin", 1, lower_function<std::sin, slope_of::sin>},
    OpDef{"Sinh", 1, lower_function<std::sinh, slope_of::sinh>},
    OpDef{"Softplus", 1, lower_with<softplus>},
    OpDef{"Softsign", 1, lower_plain<kSoftsign>},
    OpDef{"Sqrt", 1, lower_plain<kSqrt>},
    OpDef{"Swish", 1, lower_swish, "alpha"},
    OpDef{"Tan", 1, lower_function<std::tan, slope_of::tan>},
    OpDef{"Tanh", 1, lower_plain<kTanh>},
    OpDef{"ThresholdedRelu", 1, [](Site& op) { return with_parameters(op, kThresholdedRelu, 1); },
          "alpha"},
};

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

ValueId absolute(Builder& b, ValueId x) {
  if (kind_of(b.dtype(x)) == 'u') return x;
  return holds_floats(b, x) ? unary(b, {kAbs}, x) : maximum(b, x, negative(b, x));
}

std::span<const OpDef> activation_operators() { return kActivationRows; }

}  // namespace rondel::ops
