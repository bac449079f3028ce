// The operators of ai.onnx.ml that look each element up in a table.
#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <vector>

#include "base/string_elements.h"
#include "onnx/ops/expansion.h"
#include "onnx/ops/op_table.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/count_up.h"
#include "primitives/lookup.h"

namespace rondel::ops {
namespace {

using Strings = std::vector<std::string>;

// ONNX's name for a category that the table lacks. Short enough that making it allocates nothing.
const std::string kUnusedCategory = "_Unused";

template <class T>
Tensor vector_of(const std::vector<T>& values) {
  return Tensor::copy_of({std::ssize(values)}, values);
}

Tensor places_up_to(Index count) {
  Shape places(count);
  std::iota(places.begin(), places.end(), 0);
  return vector_of(places);
}

// The attribute PREFIX_strings, PREFIX_int64s, PREFIX_floats or PREFIX_tensor.
Tensor table_column(const OpContext& op, const std::string& prefix) {
  if (const auto* strings = op.find<Strings>(prefix + "_strings")) return borrow_strings(*strings);
  if (const auto* integers = op.find<Shape>(prefix + "_int64s")) return vector_of(*integers);
  if (const auto* floats = op.find<std::vector<float>>(prefix + "_floats"))
    return vector_of(*floats);
  return op.required<Tensor>(prefix + "_tensor");
}

Tensor default_value(const OpContext& op, DType dtype) {
  if (const auto* given = op.find<Tensor>("default_tensor")) return *given;
  if (dtype == DType::kString) {
    const auto* given = op.find<std::string>("default_string");
    return borrow_strings({given != nullptr ? given : &kUnusedCategory, 1});
  }
  const ValueId number = kind_of(dtype) == 'f' ? op.b.scalar(op.get<float>("default_float", -0.0F))
                                               : op.b.integer(op.get<Index>("default_int64", -1));
  return op.b.known(cast(op.b, number, dtype));
}

ValueId map_with_default(OpContext& op, const Tensor& keys, const Tensor& values) {
  const Index count = product(keys.shape());
  const Tensor fallback = default_value(op, values.dtype());
  if (product(values.shape()) != count || fallback.dtype() != values.dtype() ||
      product(fallback.shape()) != 1) {
    fail(ErrorCode::kInvalidModel,
         "expected a value for each of {} keys and one default, got {} and {}", count,
         to_string(type_of(values)), to_string(type_of(fallback)));
  }
  Tensor table(values.dtype(), {count + 1});
  std::ranges::copy(fallback.bytes(),
                    std::ranges::copy(values.bytes(), table.mutable_bytes().begin()).out);
  return look_up(op.b, op.input(0), keys, table);
}

// From strings to numbers, or back if it is numbers that come in.
Values map_either_way(OpContext& op, const Tensor& strings, const Tensor& numbers) {
  return {op.b.dtype(op.input(0)) == DType::kString ? map_with_default(op, strings, numbers)
                                                    : map_with_default(op, numbers, strings)};
}

Values lower_category_mapper(OpContext& op) {
  return map_either_way(op, borrow_strings(op.required<Strings>("cats_strings")),
                        vector_of(op.required<Shape>("cats_int64s")));
}

Values lower_label_encoder(OpContext& op) {
  if (const auto* classes = op.find<Strings>("classes_strings"))  // Its first version.
    return map_either_way(op, borrow_strings(*classes), places_up_to(std::ssize(*classes)));
  return {map_with_default(op, table_column(op, "keys"), table_column(op, "values"))};
}

Values lower_one_hot_encoder(OpContext& op) {
  Builder& b = op.b;
  const Tensor categories = table_column(op, "cats");
  const Index count = product(categories.shape());
  const ValueId x = op.input(0);
  // An unknown category gets the place past the last, which makes a row of zeros.
  const ValueId places =
      look_up(b, b.dtype(x) == DType::kString ? x : cast(b, x, DType::kInt64), categories,
              places_up_to(op.flag("zeros", true) ? count + 1 : count));
  const ValueId column = lower_part(op, "Unsqueeze", {places, b.integers({-1})});
  return {cast(b, equal(b, column, count_up(b, count)), DType::kFloat32)};
}

constexpr std::array kLookupRows{
    OpDef{"ai.onnx.ml.CategoryMapper", 1, lower_category_mapper,
          "cats_int64s cats_strings default_int64 default_string"},
    OpDef{"ai.onnx.ml.LabelEncoder", 1, lower_label_encoder,
          "default_float default_int64 default_string default_tensor keys_floats keys_int64s "
          "keys_strings keys_tensor values_floats values_int64s values_strings values_tensor"},
    OpDef{"ai.onnx.ml.OneHotEncoder", 1, lower_one_hot_encoder, "cats_int64s cats_strings zeros"},
};

}  // namespace

std::span<const OpDef> lookup_operators() { return kLookupRows; }

}  // namespace rondel::ops
