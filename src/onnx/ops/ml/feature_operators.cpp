// The operators of ai.onnx.ml that prepare numeric features, which lie along the last axis.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "onnx/ops/expansion.h"
#include "onnx/ops/op_table.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"

namespace rondel::ops {
namespace {

ValueId as_float32(OpContext& op, int input) {
  return cast(op.b, op.input(input), DType::kFloat32);
}

// An attribute with a value for each feature, or one for all.
template <class T>
ValueId for_each_feature(OpContext& op, std::string_view name) {
  const auto& values = op.required<std::vector<T>>(name);
  if (values.size() == 1) return op.b.constant(Tensor::copy_of({}, values));
  const Tensor features =
      op.b.known(lower_part(op, "Shape", {op.input(0)}, {{"start", Index{-1}}}));
  if (!std::ranges::equal(features.values<Index>(), std::array{std::ssize(values)})) {
    fail(ErrorCode::kInvalidInput, "expected {} features on the last axis, as in {}, got shape {}",
         values.size(), name, to_string(op.shape(0)));
  }
  return op.b.constant(Tensor::copy_of({std::ssize(values)}, values));
}

// Float64 is shifted before it is narrowed, so that a large offset loses nothing more.
Values lower_scaler(OpContext& op) {
  Builder& b = op.b;
  ValueId x = b.dtype(op.input(0)) == DType::kFloat64 ? op.input(0) : as_float32(op, 0);
  const auto term = [&](const char* name) {
    return cast(b, for_each_feature<float>(op, name), b.dtype(x));
  };
  if (op.find<std::vector<float>>("offset") != nullptr) x = subtract(b, x, term("offset"));
  if (op.find<std::vector<float>>("scale") != nullptr) x = multiply(b, x, term("scale"));
  return {cast(b, x, DType::kFloat32)};
}

Values lower_normalizer(OpContext& op) {
  constexpr std::array kReductions{"ReduceMax", "ReduceL1", "ReduceL2"};
  Builder& b = op.b;
  const ValueId x = as_float32(op, 0);
  const ValueId norm =
      lower_part(op, kReductions[op.choice("norm", {"MAX", "L1", "L2"})], {x, b.integers({-1})});
  return {divide(b, x, where(b, equal(b, norm, b.scalar(0)), b.scalar(1), norm))};
}

Values lower_binarizer(OpContext& op) {
  Builder& b = op.b;
  const ValueId x = op.input(0);
  const ValueId wide = b.dtype(x) == DType::kFloat32 ? x : cast(b, x, DType::kFloat64);
  return {cast(b, less(b, like(b, wide, op.get<float>("threshold", 0)), wide), b.dtype(x))};
}

Values lower_imputer(OpContext& op) {
  Builder& b = op.b;
  const ValueId x = op.input(0);
  const DType dtype = b.dtype(x);
  if (kind_of(dtype) != 'f') {
    const ValueId missing = cast(b, b.integer(op.get<Index>("replaced_value_int64", 0)), dtype);
    return {where(b, equal(b, x, missing),
                  cast(b, for_each_feature<Index>(op, "imputed_value_int64s"), dtype), x)};
  }
  const auto missing = op.get<float>("replaced_value_float", 0);
  const ValueId is_missing =
      std::isnan(missing) ? lower_part(op, "IsNaN", {x}) : equal(b, x, like(b, x, missing));
  return {
      where(b, is_missing, cast(b, for_each_feature<float>(op, "imputed_value_floats"), dtype), x)};
}

// A vector is one row.
ValueId as_feature_rows(OpContext& op, ValueId x) {
  return op.b.rank(x) == 1 ? lower_part(op, "Unsqueeze", {x, op.b.integers({0})}) : x;
}

Values lower_feature_extractor(OpContext& op) {
  const ValueId picked = lower_part(op, "Reshape", {op.input(1), op.b.integers({-1})});
  return {
      lower_part(op, "Gather", {as_feature_rows(op, op.input(0)), picked}, {{"axis", Index{-1}}})};
}

// Each input is cut to its declared width, or padded to it with zeros.
Values lower_feature_vectorizer(OpContext& op) {
  Builder& b = op.b;
  const auto& widths = op.required<Shape>("inputdimensions");
  if (std::ssize(widths) != op.input_count() ||
      std::ranges::any_of(widths, [](Index width) { return width < 0; })) {
    fail(ErrorCode::kInvalidModel, "expected a width for each of {} inputs, got {}",
         op.input_count(), to_string(widths));
  }
  Values parts;
  for (int i = 0; i < op.input_count(); ++i) {
    const ValueId rows = lower_part(op, "Flatten", {as_feature_rows(op, as_float32(op, i))});
    const ValueId lacking = subtract(b, b.integers({widths[i]}),
                                     lower_part(op, "Shape", {rows}, {{"start", Index{1}}}));
    const ValueId pads =
        lower_part(op, "Concat", {b.integers({0, 0, 0}), lacking}, {{"axis", Index{0}}});
    parts.push_back(lower_part(op, "Pad", {rows, pads}));
  }
  return {lower_part(op, "Concat", parts, {{"axis", Index{1}}})};
}

constexpr std::array kFeatureRows{
    OpDef{"ai.onnx.ml.ArrayFeatureExtractor", 2, lower_feature_extractor},
    OpDef{"ai.onnx.ml.Binarizer", 1, lower_binarizer, "threshold"},
    OpDef{"ai.onnx.ml.FeatureVectorizer", kAnyNumber, lower_feature_vectorizer, "inputdimensions"},
    OpDef{"ai.onnx.ml.Imputer", 1, lower_imputer,
          "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
    OpDef{"ai.onnx.ml.Normalizer", 1, lower_normalizer, "norm"},
    OpDef{"ai.onnx.ml.Scaler", 1, lower_scaler, "offset scale"},
};

}  // namespace

std::span<const OpDef> feature_operators() { return kFeatureRows; }

}  // namespace rondel::ops
