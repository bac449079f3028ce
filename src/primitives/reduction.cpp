#include "primitives/reduction.h"

#include <algorithm>

#include "primitives/activations.h"
#include "primitives/arithmetic.h"
#include "primitives/axis_reduction.h"
#include "primitives/backward.h"
#include "primitives/cast.h"
#include "primitives/movement.h"

namespace rondel::ops {
namespace {

using kernels::BinaryKind;

class FloatSum final : public RowWise {
 public:
  FloatSum(Index first_axis, bool mean) : RowWise(first_axis), mean_(mean) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override {
    return AxisReduction(BinaryKind::kAdd, mean_, row_axes(node)).compile(node, target);
  }

  [[nodiscard]] RowFunction function() const override {
    return {mean_ ? RowFunction::Kind::kMean : RowFunction::Kind::kSum};
  }

  void differentiate(Backward& d) const override {
    const Shape matrix{rows(d.signature()), columns(d.signature())};
    ValueId dy = as_rows(d, d.gradient());
    if (mean_) dy = divide(d.b, dy, like(d.b, dy, static_cast<double>(matrix[1])));
    d.give(0, expand(d.b, dy, matrix));
  }

 private:
  bool mean_;
};

template <BinaryKind kKind>
class Fold final : public RowWise {
 public:
  using RowWise::RowWise;

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override {
    return AxisReduction(kKind, false, row_axes(node)).compile(node, target);
  }

  void differentiate(Backward& d) const override {
    Builder& b = d.b;
    const ValueId x = as_rows(d, d.in());
    const ValueId dy = as_rows(d, d.gradient());
    if constexpr (kKind == BinaryKind::kAdd) {
      d.give(0, expand(b, dy, b.shape(x)));
    } else if constexpr (kKind == BinaryKind::kMul) {
      // The product of the others, which a division gives only for an element that is not 0.
      const ValueId is_zero = equal(b, x, like(b, x, 0));
      const ValueId count = cast(b, is_zero, b.dtype(x));
      const ValueId factors = where(b, is_zero, like(b, x, 1), x);
      const ValueId others = divide(b, b.emit(Fold(1), {factors}, b.type(dy)), factors);
      d.give(0, where(b, equal(b, sum_of_rows(b, count), count), multiply(b, dy, others),
                      like(b, x, 0)));
    } else {  // Equal extremes share it.
      const ValueId chosen = cast(b, equal(b, x, as_rows(d, d.out())), b.dtype(x));
      d.give(0, multiply(b, dy, divide(b, chosen, sum_of_rows(b, chosen))));
    }
  }
};

// Reduces each run of marked axes that is not at the end, and takes it out of `axes`.
ValueId reduce_inner_runs(Builder& b, ValueId x, std::vector<bool>& axes, BinaryKind kind,
                          bool mean) {
  while (true) {
    const auto first = std::find(axes.begin(), axes.end(), true);
    const auto end = std::find(first, axes.end(), false);
    if (end == axes.end()) return x;
    const Range run{first - axes.begin(), end - axes.begin()};
    Dims kept = b.dims(x);
    kept.erase(kept.begin() + run.begin, kept.begin() + run.end);
    x = b.emit(AxisReduction(kind, mean, run), {x}, {b.dtype(x), kept});
    axes.erase(first, end);
  }
}

// Emits make(first of the marked axes) once those stand at the end. Only that has a gradient.
template <class Make>
ValueId reduce_with(Builder& b, ValueId x, std::vector<bool> axes, BinaryKind kind, bool mean,
                    const Make& make) {
  if (!b.target().for_gradients) x = reduce_inner_runs(b, x, axes, kind, mean);
  if (std::ranges::count(axes, true) == 0) return x;
  const Dims shape = b.dims(x);
  Shape kept;
  Shape reduced;
  Dims result;
  for (Index axis = 0; axis < std::ssize(shape); ++axis) {
    (axes[axis] ? reduced : kept).push_back(axis);
    if (!axes[axis]) result.push_back(shape[axis]);
  }
  return b.emit(make(std::ssize(kept)), {transpose(b, x, joined(kept, reduced))},
                {b.dtype(x), result});
}

template <BinaryKind kKind>
ValueId fold(Builder& b, ValueId x, const std::vector<bool>& axes) {
  constexpr bool kIsProduct = kKind == BinaryKind::kMul;
  if ((kIsProduct || kKind == BinaryKind::kAdd) && b.holds_lengths(x) &&
      kind_of(b.dtype(x)) == 'i' && axes == std::vector{true}) {
    ValueId total = select(b, x, 0);
    for (Index i = 1; i < b.shape(x)[0]; ++i)
      total = (kIsProduct ? multiply : add)(b, total, select(b, x, i));
    return total;
  }
  return reduce_with(b, x, axes, kKind, false,
                     [](Index first_axis) { return Fold<kKind>(first_axis); });
}

}  // namespace

ValueId RowWise::as_rows(Backward& d, ValueId x) const {
  const Index count = rows(d.signature());
  return reshape(d.b, x, {count, d.b.type(x).elements() / count});
}

ValueId RowWise::sum_of_rows(Builder& b, ValueId matrix, bool mean) {
  return reshape(b, reduce_sum(b, matrix, {false, true}, mean), {b.shape(matrix)[0], 1});
}

ValueId reduce_sum(Builder& b, ValueId x, const std::vector<bool>& axes, bool mean) {
  if (b.dtype(x) == DType::kFloat32) {
    return reduce_with(b, x, axes, BinaryKind::kAdd, mean,
                       [&](Index first_axis) { return FloatSum(first_axis, mean); });
  }
  const ValueId total = fold<BinaryKind::kAdd>(b, x, axes);
  if (!mean || product(b.dims(total)).is(0)) return total;
  return divide(b, total,
                cast(b, b.integer(product(b.dims(x)) / product(b.dims(total))), b.dtype(x)));
}

ValueId reduce_max(Builder& b, ValueId x, const std::vector<bool>& axes) {
  return fold<BinaryKind::kMax>(b, x, axes);
}

ValueId reduce_min(Builder& b, ValueId x, const std::vector<bool>& axes) {
  return fold<BinaryKind::kMin>(b, x, axes);
}

ValueId reduce_product(Builder& b, ValueId x, const std::vector<bool>& axes) {
  return fold<BinaryKind::kMul>(b, x, axes);
}

ValueId lp_norm(Builder& b, ValueId x, const std::vector<bool>& axes, Index p) {
  if (p < 1) fail(ErrorCode::kInvalidModel, "expected a positive p, got {}", p);
  if (p == 1) return reduce_sum(b, absolute(b, x), axes);
  if (p == 2) return unary(b, {kernels::UnaryKind::kSqrt}, reduce_sum(b, multiply(b, x, x), axes));
  const ValueId powers = power(b, absolute(b, x), b.integer(p));
  return power(b, reduce_sum(b, powers, axes), like(b, x, 1 / static_cast<double>(p)));
}

Dims with_ones(Dims shape, const std::vector<bool>& axes) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (axes[axis]) shape[axis] = 1;
  }
  return shape;
}

}  // namespace rondel::ops
