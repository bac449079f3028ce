#include "ops/site.h"

#include "ops/cast.h"
#include "ops/movement.h"

namespace rondel::ops {

ValueId Site::input(int index) const {
  if (!has(index)) fail(ErrorCode::kInvalidModel, "input {} is required, but missing", index);
  return inputs_[index];
}

Values Site::inputs() const {
  Values all{input(0)};
  for (int index = 1; index < input_count(); ++index) all.push_back(input(index));
  return all;
}

ValueId Site::floats(int index) const {
  const ValueId value = input(index);
  if (!float_type_ && kind_of(b.dtype(value)) == 'f') float_type_ = b.dtype(value);
  if (b.dtype(value) != float_type_) {
    fail(ErrorCode::kUnsupported, "expected {} for input {}, got {}",
         float_type_ ? name_of(*float_type_) : "floats", index, name_of(b.dtype(value)));
  }
  return value;
}

ValueId Site::floats(int index, std::string_view role, const Shape& expected) const {
  if (shape(index) != expected) {
    fail(ErrorCode::kInvalidInput, "expected {} of shape {}, got {}", role, to_string(expected),
         to_string(shape(index)));
  }
  return floats(index);
}

Shape Site::known_integers(int index) const {
  const DType dtype = b.dtype(input(index));
  if (dtype != DType::kInt32) expect_dtype(b, input(index), DType::kInt64);
  const Tensor tensor = b.known(input(index));
  const auto widen = [](auto values) { return Shape(values.begin(), values.end()); };
  return dtype == DType::kInt32 ? widen(tensor.values<std::int32_t>())
                                : widen(tensor.values<Index>());
}

Index Site::known_integer(int index) const {
  (void)only_element(b, input(index));
  return known_integers(index)[0];
}

std::vector<double> Site::known_numbers(int index) const {
  const Tensor wide = b.known(cast(b, b.constant(b.known(input(index))), DType::kFloat64));
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

ValueId Site::indices(int index) const {
  if (b.dtype(input(index)) != DType::kInt32) expect_dtype(b, input(index), DType::kInt64);
  return cast(b, input(index), DType::kInt64);
}

int Site::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const auto* given = find<std::string>(name);
  if (given == nullptr) return 0;
  const auto* found = std::ranges::find(choices, *given);
  if (found == choices.end())
    fail(ErrorCode::kInvalidModel, "expected a {} of {}, got {}", name, quote_all(choices),
         quote(*given));
  return static_cast<int>(found - choices.begin());
}

Index Site::axis(Index fallback) const {
  return normal_axis(get<Index>("axis", fallback), rank(0));
}

std::optional<Shape> Site::list(std::string_view name, int input) const {
  if (has(input)) return known_integers(input);
  if (const auto* values = find<Shape>(name)) return *values;
  return std::nullopt;
}

Values Site::captures(const graph::Subgraph& subgraph) const {
  Values values;
  for (const int position : subgraph.captures) values.push_back(inputs_[position]);
  return values;
}

Index normal_axis(Index axis, Index rank) {
  if (axis < -rank || axis >= rank) {
    fail(ErrorCode::kInvalidInput, "expected an axis from {} to {}, got {}", -rank, rank - 1, axis);
  }
  return axis < 0 ? axis + rank : axis;
}

std::vector<bool> axis_set(const Shape& axes, Index rank) {
  std::vector<bool> listed(rank, false);
  for (const Index axis : axes) {
    if (listed[normal_axis(axis, rank)]) {
      fail(ErrorCode::kInvalidModel, "expected different axes, got {}", to_string(axes));
    }
    listed[normal_axis(axis, rank)] = true;
  }
  return listed;
}

void expect_dtype(const Builder& b, ValueId value, DType expected) {
  if (b.dtype(value) != expected) {
    fail(ErrorCode::kInvalidModel, "expected an operand of {}, got {}", name_of(expected),
         to_string(b.type(value)));
  }
}

ValueId only_element(Builder& b, ValueId x) {
  if (b.type(x).elements() != 1) {
    fail(ErrorCode::kInvalidInput, "expected one element, got {}", to_string(b.type(x)));
  }
  return reshape(b, x, {});
}

}  // namespace rondel::ops
