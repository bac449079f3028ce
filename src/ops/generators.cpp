// Operators that make a tensor from a description.
#include <array>
#include <cmath>

#include "ops/arithmetic.h"
#include "ops/cast.h"
#include "ops/cost.h"
#include "ops/movement.h"
#include "ops/op_table.h"

namespace rondel::ops {
namespace {

Values lower_constant(Site& op) {
  if (const auto* value = op.find<float>("value_float")) return {op.b.scalar(*value)};
  if (const auto* values = op.find<Shape>("value_ints")) return {op.b.integers(*values)};
  if (const auto* value = op.find<Index>("value_int")) {
    return {op.b.constant(Tensor::copy_of<Index>({}, {*value}))};
  }
  if (const auto* values = op.find<std::vector<float>>("value_floats")) {
    return {op.b.constant(Tensor::copy_of({std::ssize(*values)}, *values))};
  }
  return {op.b.constant(op.required<Tensor>("value"))};
}

ValueId only_element(Builder& b, ValueId x) {
  if (b.type(x).elements() != 1) {
    fail(ErrorCode::kInvalidInput, "expected one element, got {}", to_string(b.type(x)));
  }
  return reshape(b, x, {});
}

Values lower_constant_of_shape(Site& op) {
  const ValueId value = op.b.constant(op.get<Tensor>("value", Tensor::zeros(DType::kFloat32, {})));
  return {expand(op.b, only_element(op.b, value), op.known_integers(0))};
}

// 0, 1, 2 and so on. It ignores its input, which is there so that a short one is folded.
Kernel compile_count(const Signature& node, const Target& /*target*/) {
  const Index count = node.out().elements();
  return {.run = each_step([count](const Call& call, Index step) {
            for (Index i = 0; i < count; ++i) call.out<Index>(0, step)[i] = i;
          }),
          .step_ns = cost::map_ns(count)};
}

Values lower_range(Site& op) {
  Builder& b = op.b;
  const DType dtype = b.dtype(op.input(0));
  const auto number = [&](int input) {
    expect_dtype(b, op.input(input), dtype);
    const ValueId value = only_element(b, b.constant(b.known(op.input(input))));
    return b.known(cast(b, value, DType::kFloat64)).values<double>()[0];
  };
  const double start = number(0);
  const double limit = number(1);
  const double delta = number(2);
  const double count = std::max(std::ceil((limit - start) / delta), 0.0);
  if (delta == 0 || !(count <= kMaxTensorBytes)) {
    fail(ErrorCode::kInvalidInput, "expected a finite range, got {} to {} in steps of {}", start,
         limit, delta);
  }
  const ValueId counted = b.emit(OpaquePrimitive(compile_count), {b.scalar(0)},
                                 {DType::kInt64, {static_cast<Index>(count)}});
  const ValueId scaled = multiply(b, cast(b, counted, dtype), only_element(b, op.input(2)));
  return {add(b, scaled, only_element(b, op.input(0)))};
}

constexpr std::array kRows{OpDef{"Constant", 0, lower_constant},
                           OpDef{"ConstantOfShape", 1, lower_constant_of_shape},
                           OpDef{"Range", 3, lower_range}};

}  // namespace

std::span<const OpDef> generator_operators() { return kRows; }

}  // namespace rondel::ops
