// Operators that reduce a tensor over some of its axes.

#include <array>
#include <limits>

#include "onnx/ops/op_table.h"
#include "primitives/activations.h"
#include "primitives/arithmetic.h"
#include "primitives/cast.h"
#include "primitives/movement.h"
#include "primitives/reduction.h"

namespace rondel::ops {
namespace {

ValueId sum(Builder& b, ValueId x, const std::vector<bool>& axes) { return reduce_sum(b, x, axes); }
ValueId mean(Builder& b, ValueId x, const std::vector<bool>& axes) {
  return reduce_sum(b, x, axes, true);
}

ValueId sum_of_squares(Builder& b, ValueId x, const std::vector<bool>& axes) {
  return sum(b, multiply(b, x, x), axes);
}
ValueId l1_norm(Builder& b, ValueId x, const std::vector<bool>& axes) {
  return lp_norm(b, x, axes, 1);
}
ValueId l2_norm(Builder& b, ValueId x, const std::vector<bool>& axes) {
  return lp_norm(b, x, axes, 2);
}
ValueId log_sum(Builder& b, ValueId x, const std::vector<bool>& axes) {
  return logarithm(b, sum(b, x, axes));
}

ValueId log_sum_exp(Builder& b, ValueId x, const std::vector<bool>& axes) {
  // The peak is taken out so that nothing overflows. An infinite one would leave NaN.
  const double largest = b.dtype(x) == DType::kFloat32 ? std::numeric_limits<float>::max()
                                                       : std::numeric_limits<double>::max();
  const ValueId peak =
      maximum(b, minimum(b, reduce_max(b, x, axes), like(b, x, largest)), like(b, x, -largest));
  const ValueId below = subtract(b, x, reshape(b, peak, with_ones(b.dims(x), axes)));
  return add(b, log_sum(b, unary(b, {kernels::UnaryKind::kExp}, below), axes), peak);
}

// Integers take the way through float64.
template <ValueId (*kReduce)(Builder&, ValueId, const std::vector<bool>&)>
ValueId on_floats(Builder& b, ValueId x, const std::vector<bool>& axes) {
  const DType dtype = b.dtype(x);
  return cast(b, kReduce(b, kind_of(dtype) == 'f' ? x : cast(b, x, DType::kFloat64), axes), dtype);
}

template <ValueId (*kReduce)(Builder&, ValueId, const std::vector<bool>&)>
Values lower_reduce(OpContext& op) {
  const Shape listed = op.list("axes", 1).value_or(Shape{});
  const bool takes_all = listed.empty() && !op.flag("noop_with_empty_axes");
  const auto axes = takes_all ? std::vector(op.rank(0), true) : axis_set(listed, op.rank(0));
  const ValueId result = kReduce(op.b, op.input(0), axes);
  return {op.flag("keepdims", true) ? reshape(op.b, result, with_ones(op.dims(0), axes)) : result};
}

std::vector<bool> spatial_axes(const OpContext& op) {
  std::vector<bool> axes(op.rank(0), true);
  axes[normal_axis(0, op.rank(0))] = axes[normal_axis(1, op.rank(0))] = false;
  return axes;
}

template <ValueId (*kReduce)(Builder&, ValueId, const std::vector<bool>&)>
Values lower_global_pool(OpContext& op) {
  return {reshape(op.b, kReduce(op.b, op.floats(0), spatial_axes(op)),
                  with_ones(op.dims(0), spatial_axes(op)))};
}

Values lower_global_lp_pool(OpContext& op) {
  const std::vector<bool> axes = spatial_axes(op);
  const ValueId norm = lp_norm(op.b, op.floats(0), axes, op.get<Index>("p", 2));
  return {reshape(op.b, norm, with_ones(op.dims(0), axes))};
}

constexpr std::string_view kReduceAttributes = "keepdims noop_with_empty_axes";
constexpr std::array kReductionRows{
    OpDef{"GlobalAveragePool", 1, lower_global_pool<mean>},
    OpDef{"GlobalLpPool", 1, lower_global_lp_pool, "p"},
    OpDef{"GlobalMaxPool", 1, lower_global_pool<reduce_max>},
    OpDef{"ReduceL1", 2, lower_reduce<l1_norm>, kReduceAttributes},
    OpDef{"ReduceL2", 2, lower_reduce<on_floats<l2_norm>>, kReduceAttributes},
    OpDef{"ReduceLogSum", 2, lower_reduce<on_floats<log_sum>>, kReduceAttributes},
    OpDef{"ReduceLogSumExp", 2, lower_reduce<on_floats<log_sum_exp>>, kReduceAttributes},
    OpDef{"ReduceMax", 2, lower_reduce<reduce_max>, kReduceAttributes},
    OpDef{"ReduceMean", 2, lower_reduce<mean>, kReduceAttributes},
    OpDef{"ReduceMin", 2, lower_reduce<reduce_min>, kReduceAttributes},
    OpDef{"ReduceProd", 2, lower_reduce<reduce_product>, kReduceAttributes},
    OpDef{"ReduceSum", 2, lower_reduce<sum>, kReduceAttributes},
    OpDef{"ReduceSumSquare", 2, lower_reduce<sum_of_squares>, kReduceAttributes},
};

}  // namespace

std::span<const OpDef> reduction_operators() { return kReductionRows; }

}  // namespace rondel::ops
