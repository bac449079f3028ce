// Running sums and products along an axis.
#include <array>

#include "onnx/ops/op_table.h"
#include "primitives/backward.h"
#include "primitives/cost.h"
#include "primitives/movement.h"
#include "primitives/plain.h"
#include "primitives/scalar_functions.h"

namespace rondel::ops {
namespace {

// `length` rows of `width` elements, which are `stride` apart.
template <class F, class T>
void accumulate_rows(const T* from, T* to, Index length, Index width, Index stride,
                     bool exclusive) {
  for (Index i = 0; i < width; ++i)
    to[i] = exclusive ? T{std::is_same_v<F, scalar::Multiply>} : from[i];
  for (Index row = 1; row < length; ++row) {
    const T* added = from + (exclusive ? row - 1 : row) * stride;
    const T* before = to + (row - 1) * stride;
    for (Index i = 0; i < width; ++i) to[row * stride + i] = F{}(before[i], added[i]);
  }
}

// x must be of a roomy type.
template <class F>
ValueId running(Builder& b, ValueId x, Index axis, bool reversed, bool exclusive) {
  OpaquePrimitive primitive([=](const Signature& node, const Target& /*target*/) {
    const TensorType& type = node.out();
    const Index length = type.shape[axis];
    const Index width = product(type.shape, axis + 1, type.rank());
    const Index first = reversed ? (length - 1) * width : 0;
    const Index stride = reversed ? -width : width;
    return visit_roomy(type.dtype, [&]<class T>(T) {
      const auto run = [=, size = type.elements()](const Call& call, Index step) {
        for (Index at = first; at < size; at += length * width)
          accumulate_rows<F>(call.in<T>(0, step) + at, call.out<T>(0, step) + at, length, width,
                             stride, exclusive);
      };
      return Kernel{.run = each_step(run),
                    .step_ns = cost::map_ns(type.elements(), width > 1 ? 12 : 64)};
    });
  });
  if constexpr (std::is_same_v<F, scalar::Add>) {
    primitive.gradient = [=](Backward& d) {
      d.give(0, running<F>(d.b, d.gradient(), axis, !reversed, exclusive));
    };
  }
  return b.emit(std::move(primitive), {x}, b.symbolic_type(x));
}

template <class F>
ValueId running(OpContext& op, ValueId x, Index axis) {
  return running<F>(op.b, x, axis, op.flag("reverse"), op.flag("exclusive"));
}

template <class F>
Values lower_cumulative(OpContext& op) {
  const DType dtype = op.b.dtype(op.input(0));
  const ValueId x = cast(op.b, op.input(0), roomy_type(dtype));
  return {cast(op.b, running<F>(op, x, normal_axis(op.known_integer(1), op.rank(0))), dtype)};
}

// log(e^a + e^b).
struct AddExponentials {
  template <class T>
  T operator()(T a, T b) const noexcept {
    const double high = scalar::Max{}(a, b);
    if (!std::isfinite(high)) return Convert<T>{}(high);
    return Convert<T>{}(high + std::log1p(std::exp(static_cast<double>(std::min(a, b)) - high)));
  }
};

Values lower_log_cum_sum_exp(OpContext& op) {
  const ValueId x = cast(op.b, op.floats(0), DType::kFloat64);
  return {cast(op.b, running<AddExponentials>(op, x, op.axis(0)), op.b.dtype(op.input(0)))};
}

constexpr std::array kCumulativeRows{
    OpDef{"CumProd", 2, lower_cumulative<scalar::Multiply>, "exclusive reverse"},
    OpDef{"CumSum", 2, lower_cumulative<scalar::Add>, "exclusive reverse"},
    OpDef{"LogCumSumExp", 1, lower_log_cum_sum_exp, "axis"},
};

}  // namespace

std::span<const OpDef> cumulative_operators() { return kCumulativeRows; }

}  // namespace rondel::ops
