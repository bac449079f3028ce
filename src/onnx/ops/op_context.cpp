#include "onnx/ops/op_context.h"

#include "ir/element_codes.h"
#include "primitives/cast.h"
#include "primitives/movement.h"

namespace rondel::ops {

ValueId OpContext::input(int index) const {
  if (!has(index)) fail(ErrorCode::kInvalidModel, "input {} is required, but missing", index);
  return inputs_[index];
}

Values OpContext::inputs() const {
  Values all{input(0)};
  for (int index = 1; index < input_count(); ++index) all.push_back(input(index));
  return all;
}

ValueId OpContext::floats(int index) const {
  const ValueId value = input(index);
  if (!float_type_ && kind_of(b.dtype(value)) == 'f') float_type_ = b.dtype(value);
  if (b.dtype(value) != float_type_) {
    fail(ErrorCode::kUnsupported, "expected {} for input {}, got {}",
         float_type_ ? name_of(*float_type_) : "floats", index, name_of(b.dtype(value)));
  }
  return value;
}

ValueId OpContext::floats(int index, std::string_view role, const Dims& expected) const {
  if (dims(index) != expected) {
    fail(ErrorCode::kInvalidInput, "expected {} of shape {}, got {}", role, to_string(expected),
         to_string(shape(index)));
  }
  return floats(index);
}

Dims OpContext::known_dims(int index) const {
  if (b.dtype(input(index)) != DType::kInt32) expect_dtype(b, input(index), DType::kInt64);
  return b.known_dims(input(index));
}

Shape OpContext::known_integers(int index) const { return known_dims(index).pin(); }

Index OpContext::known_integer(int index) const {
  (void)only_element(b, input(index));
  return known_integers(index)[0];
}

std::vector<double> OpContext::known_numbers(int index) const {
  const Tensor wide = b.known(cast(b, b.constant(b.known(input(index))), DType::kFloat64));
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

ValueId OpContext::indices(int index) const {
  if (b.dtype(input(index)) != DType::kInt32) expect_dtype(b, input(index), DType::kInt64);
  return cast(b, input(index), DType::kInt64);
}

int OpContext::choice(std::string_view name,
                      std::initializer_list<std::string_view> choices) const {
  const auto* given = find<std::string>(name);
  if (given == nullptr) return 0;
  const auto* found = std::ranges::find(choices, *given);
  if (found == choices.end())
    fail(ErrorCode::kInvalidModel, "expected a {} of {}, got {}", name, quote_all(choices),
         quote(*given));
  return static_cast<int>(found - choices.begin());
}

Index OpContext::axis(Index fallback) const {
  return normal_axis(get<Index>("axis", fallback), rank(0));
}

std::optional<Shape> OpContext::list(std::string_view name, int input) const {
  if (has(input)) return known_integers(input);
  if (const auto* values = find<Shape>(name)) return *values;
  return std::nullopt;
}

Values OpContext::captures(const ir::Subgraph& subgraph) const {
  Values values;
  for (const int position : subgraph.captures) values.push_back(inputs_[position]);
  return values;
}

DType dtype_attribute(const OpContext& op, std::string_view name, DType fallback) {
  const auto code = op.get<Index>(name, 0);
  return code == 0 ? fallback : ir::dtype_from_onnx(code);
}

}  // namespace rondel::ops
