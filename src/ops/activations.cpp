// Operators that apply a function to each element.
#include "ops/activations.h"

#include <array>
#include <cmath>
#include <limits>

#include "ops/arithmetic.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/op_table.h"

namespace rondel::ops {
namespace {

using enum kernels::UnaryKind;

struct Log {
  float operator()(float x) const noexcept { return std::log(x); }
};
struct Erf {
  float operator()(float x) const noexcept { return std::erf(x); }
};
struct Softplus {
  float operator()(float x) const noexcept {
    return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x)));
  }
};

template <class F>
Values lower_scalar(Site& op) {
  return {apply(op.b, scalar_row<F, float>, {op.floats(0)}, DType::kFloat32)};
}

template <kernels::UnaryKind kKind>
Values lower_plain(Site& op) {
  return {apply(op.b, {kKind}, op.floats(0))};
}

Values with_parameters(Site& op, kernels::UnaryKind kind, float alpha, float beta = 0) {
  return {apply(op.b, {kind, op.get<float>("alpha", alpha), op.get<float>("beta", beta)},
                op.floats(0))};
}

bool is_float(const Site& op) { return op.b.dtype(op.input(0)) == DType::kFloat32; }
ValueId zero_like(Site& op) { return zeros(op.b, op.b.dtype(op.input(0)), {}); }

Values lower_neg(Site& op) {
  return is_float(op) ? lower_plain<kNeg>(op) : Values{subtract(op.b, zero_like(op), op.input(0))};
}

Values lower_abs(Site& op) {
  if (kind_of(op.b.dtype(op.input(0))) == 'u') return {op.input(0)};
  return is_float(op) ? lower_plain<kAbs>(op)
                      : Values{maximum(op.b, op.input(0), lower_neg(op)[0])};
}

Values lower_relu(Site& op) {
  return is_float(op) ? lower_plain<kRelu>(op) : Values{maximum(op.b, op.input(0), zero_like(op))};
}

Values lower_clip(Site& op) {
  const auto bound = [&](int input, const char* attribute, float otherwise) {
    return op.has(input) ? op.b.scalar_of(op.input(input)) : op.get<float>(attribute, otherwise);
  };
  const auto low = bound(1, "min", std::numeric_limits<float>::lowest());
  const auto high = bound(2, "max", std::numeric_limits<float>::max());
  if (op.opset() < 11 || (is_float(op) && low && high)) {
    return {apply(op.b, {kClip, low.value_or(0), high.value_or(0)}, op.floats(0))};
  }
  ValueId x = op.input(0);
  if (op.has(1)) x = maximum(op.b, x, op.input(1));
  if (op.has(2)) x = minimum(op.b, x, op.input(2));
  return {x};
}

constexpr std::array kActivationRows{
    OpDef{"Abs", 1, lower_abs},
    OpDef{"Ceil", 1, lower_plain<kCeil>},
    OpDef{"Clip", 3, lower_clip},
    OpDef{"Elu", 1, [](Site& op) { return with_parameters(op, kElu, 1); }, "alpha"},
    OpDef{"Erf", 1, lower_scalar<Erf>},
    OpDef{"Exp", 1, lower_plain<kExp>},
    OpDef{"Floor", 1, lower_plain<kFloor>},
    OpDef{"HardSigmoid", 1, [](Site& op) { return with_parameters(op, kHardSigmoid, 0.2F, 0.5F); },
          "alpha beta"},
    OpDef{"HardSwish", 1, [](Site& op) { return with_parameters(op, kHardSwish, 1.0F / 6, 0.5F); }},
    OpDef{"LeakyRelu", 1, [](Site& op) { return with_parameters(op, kLeakyRelu, 0.01F); }, "alpha"},
    OpDef{"Log", 1, lower_scalar<Log>},
    OpDef{"Neg", 1, lower_neg},
    OpDef{"Reciprocal", 1, lower_plain<kReciprocal>},
    OpDef{"Relu", 1, lower_relu},
    OpDef{"Sigmoid", 1, lower_plain<kSigmoid>},
    OpDef{"Softplus", 1, lower_scalar<Softplus>},
    OpDef{"Softsign", 1, lower_plain<kSoftsign>},
    OpDef{"Sqrt", 1, lower_plain<kSqrt>},
    OpDef{"Tanh", 1, lower_plain<kTanh>},
    OpDef{"ThresholdedRelu", 1, [](Site& op) { return with_parameters(op, kThresholdedRelu, 1); },
          "alpha"},
};

}  // namespace

ValueId softplus(Builder& b, ValueId x) {
  return apply(b, scalar_row<Softplus, float>, {x}, DType::kFloat32);
}

std::span<const OpDef> activation_operators() { return kActivationRows; }

}  // namespace rondel::ops
