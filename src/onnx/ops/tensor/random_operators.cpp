#include "onnx/ops/tensor/random_operators.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <variant>

#include "onnx/ops/expansion.h"
#include "onnx/ops/op_table.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/random.h"

namespace rondel::ops {
namespace {

Draw draw_of(const OpContext& op) {
  const ValueId key = op.input(kRandomKeyInput);
  if (op.b.type(key) != TensorType{DType::kInt64, {2}})
    fail(ErrorCode::kInvalidModel, "expected at most {} inputs", kRandomKeyInput);
  const auto seed = op.call().attributes.find("seed");
  if (seed == op.call().attributes.end())
    return {key, static_cast<std::uint64_t>(op.required<Index>(kDrawAttribute))};
  const auto* whole = std::get_if<Index>(&seed->second);  // As Dropout has it.
  return {key,
          whole != nullptr ? static_cast<std::uint64_t>(*whole)
                           : std::bit_cast<std::uint32_t>(op.required<float>("seed")),
          true};
}

ValueId uniform_like(OpContext& op, int input) {
  return random_numbers(op.b, Distribution::kUniform, draw_of(op), op.shape(input));
}

template <Distribution kDistribution, bool kIsLike>
Values lower_random(OpContext& op) {
  Builder& b = op.b;
  const DType dtype =
      dtype_attribute(op, "dtype", kIsLike ? b.dtype(op.input(0)) : DType::kFloat32);
  if (kind_of(dtype) != 'f')
    fail(ErrorCode::kInvalidModel, "expected a float type to draw, got {}", name_of(dtype));
  constexpr bool kIsNormal = kDistribution == Distribution::kNormal;
  const auto shift = op.get<float>(kIsNormal ? "mean" : "low", 0);
  const float scale = kIsNormal ? op.get<float>("scale", 1) : op.get<float>("high", 1) - shift;
  const ValueId standard = random_numbers(b, kDistribution, draw_of(op),
                                          kIsLike ? op.shape(0) : op.required<Shape>("shape"));
  const ValueId scaled = times_number(b, standard, scale);
  return {cast(b, shift == 0 ? scaled : add(b, scaled, b.scalar(shift)), dtype)};
}

Values lower_bernoulli(OpContext& op) {
  Builder& b = op.b;
  const ValueId chance = op.floats(0);
  const ValueId is_one = less(b, cast(b, uniform_like(op, 0), b.dtype(chance)), chance);
  return {cast(b, is_one, dtype_attribute(op, "dtype", b.dtype(chance)))};
}

// Each sample is the number of classes whose cumulative chance does not exceed a uniform draw.
Values lower_multinomial(OpContext& op) {
  Builder& b = op.b;
  const auto samples = op.get<Index>("sample_size", 1);
  if (op.rank(0) != 2 || op.shape(0)[1] == 0 || samples < 0) {
    fail(ErrorCode::kInvalidInput,
         "expected [batch, classes] and a count of samples, got {} and {}", to_string(op.shape(0)),
         samples);
  }
  const ValueId chances = cast(b, lower_part(op, "Softmax", {op.floats(0)}), DType::kFloat64);
  const ValueId sums = lower_part(
      op, "Unsqueeze", {lower_part(op, "CumSum", {chances, b.integer(1)}), b.integers({1})});
  // Rounding may leave the total under 1, and no draw may lie beyond it.
  const ValueId total = lower_part(op, "ReduceMax", {sums, b.integers({2})});
  const ValueId uniform =
      random_numbers(b, Distribution::kUniform, draw_of(op), {op.shape(0)[0], samples, 1});
  const ValueId drawn = multiply(b, cast(b, uniform, DType::kFloat64), total);
  const ValueId is_passed = cast(b, lower_part(op, "LessOrEqual", {sums, drawn}), DType::kInt64);
  return {cast(b,
               lower_part(op, "ReduceSum", {is_passed, b.integers({2})}, {{"keepdims", Index{0}}}),
               dtype_attribute(op, "dtype", DType::kInt32))};
}

constexpr int kInputsWithKey = kRandomKeyInput + 1;
constexpr std::array kRandomRows{
    OpDef{"Bernoulli", kInputsWithKey, lower_bernoulli, "dtype seed"},
    OpDef{"Multinomial", kInputsWithKey, lower_multinomial, "dtype sample_size seed"},
    OpDef{"RandomNormal", kInputsWithKey, lower_random<Distribution::kNormal, false>,
          "dtype mean scale seed shape"},
    OpDef{"RandomNormalLike", kInputsWithKey, lower_random<Distribution::kNormal, true>,
          "dtype mean scale seed"},
    OpDef{"RandomUniform", kInputsWithKey, lower_random<Distribution::kUniform, false>,
          "dtype high low seed shape"},
    OpDef{"RandomUniformLike", kInputsWithKey, lower_random<Distribution::kUniform, true>,
          "dtype high low seed"},
};

}  // namespace

bool always_draws(std::string_view name) {
  return std::ranges::count(kRandomRows, name, &OpDef::name) > 0;
}

Values lower_training_dropout(OpContext& op) {
  Builder& b = op.b;
  const ValueId x = op.floats(0);
  const double ratio = op.has(1) ? op.known_numbers(1).at(0) : 0.5;
  if (!(ratio >= 0 && ratio < 1))
    fail(ErrorCode::kInvalidInput, "expected a ratio from 0 to under 1, got {}", ratio);
  const ValueId kept =
      lower_part(op, "LessOrEqual", {b.scalar(static_cast<float>(ratio)), uniform_like(op, 0)});
  return {where(b, kept, times_number(b, x, 1 / (1 - ratio)), like(b, x, 0)), kept};
}

std::span<const OpDef> random_operators() { return kRandomRows; }

}  // namespace rondel::ops
