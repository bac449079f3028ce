// Operators that make a tensor from a description.
#include "primitives/count_up.h"

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "base/string_elements.h"
#include "onnx/ops/op_table.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

Values lower_constant(OpContext& op) {
  if (const auto* value = op.find<float>("value_float")) return {op.b.scalar(*value)};
  if (const auto* values = op.find<Shape>("value_ints")) return {op.b.integers(*values)};
  if (const auto* value = op.find<Index>("value_int")) {
    return {op.b.constant(Tensor::copy_of<Index>({}, {*value}))};
  }
  if (const auto* values = op.find<std::vector<float>>("value_floats")) {
    return {op.b.constant(Tensor::copy_of({std::ssize(*values)}, *values))};
  }
  if (const auto* value = op.find<std::string>("value_string"))
    return {op.b.constant(borrow_strings({value, 1}).view({}))};
  if (const auto* values = op.find<std::vector<std::string>>("value_strings"))
    return {op.b.constant(borrow_strings(*values))};
  if (const auto* value = op.find<Tensor>("sparse_value")) return {op.b.constant(*value)};
  return {op.b.constant(op.required<Tensor>("value"))};
}

Values lower_constant_of_shape(OpContext& op) {
  const ValueId value = op.b.constant(op.get<Tensor>("value", Tensor::zeros(DType::kFloat32, {})));
  return {expand(op.b, only_element(op.b, value), op.known_dims(0))};
}

// How many of start, start + delta and so on come before the limit. Not finite if that is
// unbounded.
template <class T>
double range_length(T start, T limit, T delta) {
  if (delta == 0) return std::numeric_limits<double>::infinity();
  if constexpr (std::is_floating_point_v<T>) {
    return std::max(std::ceil((limit - start) / delta), 0.0);
  } else {  // Unsigned, since a double rounds large integers and their difference may overflow.
    if (delta > 0 ? limit <= start : limit >= start) return 0;
    const auto distance = [](T a, T b) {
      return static_cast<std::uint64_t>(std::max(a, b)) -
             static_cast<std::uint64_t>(std::min(a, b));
    };
    const std::uint64_t count = (distance(start, limit) - 1) / distance(delta, 0) + 1;
    return static_cast<double>(count);
  }
}

// -1 where no tensor could be that long.
struct RangeLength {
  template <class T>
  Index operator()(T start, T limit, T delta) const noexcept {
    const double count = range_length(start, limit, delta);
    return count <= kMaxTensorBytes ? static_cast<Index>(count) : -1;
  }
};

Values range_of(OpContext& op, const Dim& count) {
  Builder& b = op.b;
  const ValueId scaled =
      multiply(b, cast(b, count_up(b, count), b.dtype(op.input(0))), only_element(b, op.input(2)));
  return {add(b, scaled, only_element(b, op.input(0)))};
}

// Only the length has to be known, so one plan serves every start.
Values lower_range(OpContext& op) {
  Builder& b = op.b;
  const DType dtype = b.dtype(op.input(0));
  const bool has_floats = kind_of(dtype) == 'f';
  Values wide;
  for (int input = 0; input < 3; ++input) {
    expect_dtype(b, op.input(input), dtype);
    wide.push_back(
        cast(b, only_element(b, op.input(input)), has_floats ? DType::kFloat64 : DType::kInt64));
  }
  const std::optional<Dims> delta = b.elements_of(wide[2]);
  if (!has_floats && delta && (*delta)[0] > 0 &&
      (b.holds_lengths(wide[0]) || b.holds_lengths(wide[1]))) {
    const std::optional<Dims> start = b.elements_of(wide[0]);
    const std::optional<Dims> limit = b.elements_of(wide[1]);
    if (start && limit)
      return range_of(op, std::max<Dim>(0, ceil_div((*limit)[0] - (*start)[0], (*delta)[0])));
  }
  const ScalarMap::Row length = has_floats ? scalar_row<RangeLength, double, double, double>
                                           : scalar_row<RangeLength, Index, Index, Index>;
  const Dim count = b.known_dims(apply(b, length, wide, DType::kInt64))[0];
  if (count < 0) {
    fail(ErrorCode::kInvalidInput, "expected a finite range, got {} to {} in steps of {}",
         op.known_numbers(0)[0], op.known_numbers(1)[0], op.known_numbers(2)[0]);
  }
  return range_of(op, count);
}

constexpr std::array kGeneratorRows{
    OpDef{"Constant", 0, lower_constant,
          "sparse_value value value_float value_floats value_int value_ints "
          "value_string value_strings"},
    OpDef{"ConstantOfShape", 1, lower_constant_of_shape, "value"},
    OpDef{"Range", 3, lower_range, "stash_type"}};

}  // namespace

std::span<const OpDef> generator_operators() { return kGeneratorRows; }

}  // namespace rondel::ops
