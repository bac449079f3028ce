// Operators that apply a function to each element.
#include "primitives/activations.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "onnx/ops/op_table.h"
#include "primitives/arithmetic.h"
#include "primitives/backward.h"
#include "primitives/cast.h"
#include "primitives/derivatives.h"
#include "primitives/elementwise.h"
#include "primitives/plain.h"
#include "primitives/scalar_functions.h"

namespace rondel::ops {
namespace {

using enum kernels::UnaryKind;

template <double (*kFunction)(double), double (*kSlope)(double)>
Values lower_function(OpContext& op) {
  return {map_floats(
      op.b, op.floats(0), []<class T>(T x) { return static_cast<T>(kFunction(x)); },
      with_slope(kSlope))};
}

template <ValueId (*kApply)(Builder&, ValueId)>
Values lower_with(OpContext& op) {
  return {kApply(op.b, op.floats(0))};
}

template <kernels::UnaryKind kKind>
Values lower_plain(OpContext& op) {
  return {unary(op.b, {kKind}, op.floats(0))};
}

Values with_parameters(OpContext& op, kernels::UnaryKind kind, float alpha, float beta = 0) {
  return {unary(op.b, {kind, op.get<float>("alpha", alpha), op.get<float>("beta", beta)},
                op.floats(0))};
}

ValueId scaled_by(Builder& b, ValueId x, double factor) {
  return multiply(b, x, like(b, x, factor));
}

Values lower_relu(OpContext& op) {
  const ValueId x = op.input(0);
  return holds_floats(op.b, x) ? lower_plain<kRelu>(op)
                               : Values{maximum(op.b, x, like(op.b, x, 0))};
}

Values lower_clip(OpContext& op) {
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

Values lower_hard_swish(OpContext& op) {
  Builder& b = op.b;
  const ValueId x = op.floats(0);
  if (b.dtype(x) == DType::kFloat32) return {unary(b, {kHardSwish, 1.0F / 6, 0.5F}, x)};
  return {multiply(b, x, unary(b, {kHardSigmoid, 1, 0.5F}, scaled_by(b, x, 1.0 / 6)))};
}

Values lower_selu(OpContext& op) {
  const ValueId elu = with_parameters(op, kElu, 1.67326319217681884765625F)[0];
  return {scaled_by(op.b, elu, op.get<float>("gamma", 1.05070102214813232421875F))};
}

Values lower_celu(OpContext& op) {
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

Values lower_gelu(OpContext& op) {
  Builder& b = op.b;
  const ValueId x = op.floats(0);
  if (op.choice("approximate", {"none", "tanh"}) == 0) return {unary(b, {kGelu}, x)};
  // (1 + tanh(u)) / 2 is the sigmoid of 2u.
  const double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const ValueId factor =
      add(b, scaled_by(b, unary(b, {kSquare}, x), 0.044715 * slope), like(b, x, slope));
  return {multiply(b, x, unary(b, {kSigmoid}, multiply(b, x, factor)))};
}

ValueId mish(Builder& b, ValueId x) { return multiply(b, x, unary(b, {kTanh}, softplus(b, x))); }

Values lower_swish(OpContext& op) {
  const ValueId x = op.floats(0);
  return {
      multiply(op.b, x, unary(op.b, {kSigmoid}, scaled_by(op.b, x, op.get<float>("alpha", 1))))};
}

Values lower_shrink(OpContext& op) {
  Builder& b = op.b;
  const ValueId x = cast(b, op.input(0), DType::kFloat64);
  const double limit = op.get<float>("lambd", 0.5F);
  const ValueId bias = like(b, x, op.get<float>("bias", 0));
  const ValueId above =
      where(b, less(b, like(b, x, limit), x), subtract(b, x, bias), like(b, x, 0));
  return {cast(b, where(b, less(b, x, like(b, x, -limit)), add(b, x, bias), above),
               b.dtype(op.input(0)))};
}

Values lower_sign(OpContext& op) {
  Builder& b = op.b;
  const ValueId x = op.input(0);
  if (holds_floats(b, x)) return {unary(b, {kSign}, x)};
  const ValueId at_most_one = minimum(b, x, like(b, x, 1));
  return {kind_of(b.dtype(x)) == 'i' ? maximum(b, at_most_one, like(b, x, -1)) : at_most_one};
}

// F is a lambda that takes a float or a double.
template <class F>
Values test_floats(OpContext& op, F /*predicate*/) {
  const auto row = []<class T>(T) -> ScalarMap::Row { return scalar_row<scalar::Test<F>, T>; };
  return {apply(op.b, visit_float(op.b.dtype(op.floats(0)), row), {op.floats(0)}, DType::kBool)};
}

Values lower_is_nan(OpContext& op) {
  return test_floats(op, [](auto x) { return std::isnan(x); });
}

Values lower_is_inf(OpContext& op) {
  const bool positive = op.flag("detect_positive", true);
  const bool negative = op.flag("detect_negative", true);
  if (positive && negative) return test_floats(op, [](auto x) { return std::isinf(x); });
  using Double = std::numeric_limits<double>;
  const double sought = positive   ? Double::infinity()
                        : negative ? -Double::infinity()
                                   : Double::quiet_NaN();  // Which nothing equals.
  return {equal(op.b, op.floats(0), like(op.b, op.floats(0), sought))};
}

constexpr std::array kActivationRows{
    OpDef{"Abs", 1, [](OpContext& op) { return Values{absolute(op.b, op.input(0))}; }},
    OpDef{"Acos", 1, lower_plain<kAcos>},
    OpDef{"Acosh", 1, lower_function<std::acosh, slope_of::acosh>},
    OpDef{"Asin", 1, lower_plain<kAsin>},
    OpDef{"Asinh", 1, lower_function<std::asinh, slope_of::asinh>},
    OpDef{"Atan", 1, lower_plain<kAtan>},
    OpDef{"Atanh", 1, lower_function<std::atanh, slope_of::atanh>},
    OpDef{"Ceil", 1, lower_plain<kCeil>},
    OpDef{"Celu", 1, lower_celu, "alpha"},
    OpDef{"Clip", 3, lower_clip},
    OpDef{"Cos", 1, lower_plain<kCos>},
    OpDef{"Cosh", 1, lower_function<std::cosh, slope_of::cosh>},
    OpDef{"Elu", 1, [](OpContext& op) { return with_parameters(op, kElu, 1); }, "alpha"},
    OpDef{"Erf", 1, lower_plain<kErf>},
    OpDef{"Exp", 1, lower_plain<kExp>},
    OpDef{"Expm1", 1, lower_function<std::expm1, slope_of::expm1>},
    OpDef{"Floor", 1, lower_plain<kFloor>},
    OpDef{"Gelu", 1, lower_gelu, "approximate"},
    OpDef{"HardSigmoid", 1,
          [](OpContext& op) { return with_parameters(op, kHardSigmoid, 0.2F, 0.5F); },
          "alpha beta"},
    OpDef{"HardSwish", 1, lower_hard_swish},
    OpDef{"IsInf", 1, lower_is_inf, "detect_negative detect_positive"},
    OpDef{"IsNaN", 1, lower_is_nan},
    OpDef{"LeakyRelu", 1, [](OpContext& op) { return with_parameters(op, kLeakyRelu, 0.01F); },
          "alpha"},
    OpDef{"Log", 1, lower_plain<kLog>},
    OpDef{"Log1p", 1, lower_function<std::log1p, slope_of::log1p>},
    OpDef{"Mish", 1, lower_with<mish>},
    OpDef{"Neg", 1, [](OpContext& op) { return Values{negative(op.b, op.input(0))}; }},
    OpDef{"Reciprocal", 1, lower_plain<kReciprocal>},
    OpDef{"Relu", 1, lower_relu},
    OpDef{"Round", 1, lower_plain<kRound>},
    OpDef{"Selu", 1, lower_selu, "alpha gamma"},
    OpDef{"Shrink", 1, lower_shrink, "bias lambd"},
    OpDef{"Sigmoid", 1, lower_plain<kSigmoid>},
    OpDef{"Sign", 1, lower_sign},
    OpDef{"Sin", 1, lower_plain<kSin>},
    OpDef{"Sinh", 1, lower_function<std::sinh, slope_of::sinh>},
    OpDef{"Softplus", 1, lower_plain<kSoftplus>},
    OpDef{"Softsign", 1, lower_plain<kSoftsign>},
    OpDef{"Sqrt", 1, lower_plain<kSqrt>},
    OpDef{"Swish", 1, lower_swish, "alpha"},
    OpDef{"Tan", 1, lower_function<std::tan, slope_of::tan>},
    OpDef{"Tanh", 1, lower_plain<kTanh>},
    OpDef{"ThresholdedRelu", 1,
          [](OpContext& op) { return with_parameters(op, kThresholdedRelu, 1); }, "alpha"},
};

}  // namespace

std::span<const OpDef> activation_operators() { return kActivationRows; }

}  // namespace rondel::ops
