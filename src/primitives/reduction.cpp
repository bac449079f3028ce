#include "primitives/reduction.h"

#include <array>
#include <limits>

#include "primitives/activations.h"
#include "primitives/arithmetic.h"
#include "primitives/backward.h"
#include "primitives/cost.h"
#include "primitives/movement.h"
#include "primitives/scalar_functions.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

class FloatSum final : public RowWise {
 public:
  FloatSum(Index first_axis, bool mean) : RowWise(first_axis), mean_(mean) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override {
    const Index length = columns(node);
    const Index count = rows(node);
    const float scale = mean_ ? 1 / static_cast<float>(length) : 1;
    const double step_ns = cost::map_ns(count * (length + 64), 2);
    const auto run = [=, sum_rows = target.kernels.sum_rows](const Call& call, Index step) {
      const int parts = cost::parts_for(step_ns, call.threads);
      sched::run_parts(parts, [&](int part) {
        const Range share = share_of(count, part, parts);
        sum_rows({call.in<float>(0, step) + share.begin * length, length},
                 call.out<float>(0, step) + share.begin, scale, share.size(), length);
      });
    };
    return {.run = each_step(run), .step_ns = step_ns};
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

// What F gives for an empty row.
template <class F, class T>
T neutral(DType dtype) {
  using Limits = std::numeric_limits<T>;
  if (std::is_same_v<F, scalar::Max>)
    return Limits::has_infinity ? -Limits::infinity() : Limits::min();
  if (std::is_same_v<F, scalar::Min> && dtype != DType::kBool) {
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  }
  return std::is_same_v<F, scalar::Add> ? 0 : 1;
}

template <class F>
class Fold final : public RowWise {
 public:
  using RowWise::RowWise;

  [[nodiscard]] Kernel compile(const Signature& node, const Target& /*target*/) const override {
    const DType dtype = node.out().dtype;
    const auto fold_row = visit_dtype(dtype, []<class T>(T) {
      return +[](const std::byte* row, Index length, std::byte* result, DType type) {
        T total = neutral<F, T>(type);
        for (Index i = 0; i < length; ++i) total = F{}(total, reinterpret_cast<const T*>(row)[i]);
        *reinterpret_cast<T*>(result) = total;
      };
    });
    const auto run = [=, count = rows(node), length = columns(node),
                      size = node.out().element_bytes()](const Call& call, Index step) {
      for (Index row = 0; row < count; ++row) {
        fold_row(call.in<std::byte>(0, step) + row * length * size, length,
                 call.out<std::byte>(0, step) + row * size, dtype);
      }
    };
    return {.run = each_step(run), .step_ns = cost::map_ns(node.in(0).elements(), 48)};
  }

  void differentiate(Backward& d) const override {
    Builder& b = d.b;
    const ValueId x = as_rows(d, d.in());
    const ValueId dy = as_rows(d, d.gradient());
    if constexpr (std::is_same_v<F, scalar::Add>) {
      d.give(0, expand(b, dy, b.shape(x)));
    } else if constexpr (std::is_same_v<F, scalar::Multiply>) {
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

// Brings the marked axes to the end, and emits make(first of them) on that.
template <class Make>
ValueId reduce_with(Builder& b, ValueId x, const std::vector<bool>& axes, const Make& make) {
  const Shape shape = b.shape(x);
  Shape kept;
  Shape reduced;
  Shape result;
  for (Index axis = 0; axis < std::ssize(shape); ++axis) {
    (axes[axis] ? reduced : kept).push_back(axis);
    if (!axes[axis]) result.push_back(shape[axis]);
  }
  return b.emit(make(std::ssize(kept)), {transpose(b, x, joined(kept, reduced))},
                {b.dtype(x), result});
}

template <class F>
ValueId fold(Builder& b, ValueId x, const std::vector<bool>& axes) {
  return reduce_with(b, x, axes, [](Index first_axis) { return Fold<F>(first_axis); });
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
    return reduce_with(b, x, axes, [&](Index first_axis) { return FloatSum(first_axis, mean); });
  }
  const ValueId total = fold<scalar::Add>(b, x, axes);
  if (!mean || b.type(total).elements() == 0) return total;
  const Index count = b.type(x).elements() / b.type(total).elements();
  return divide(b, total, cast(b, reshape(b, b.integers({count}), {}), b.dtype(x)));
}

ValueId reduce_max(Builder& b, ValueId x, const std::vector<bool>& axes) {
  return fold<scalar::Max>(b, x, axes);
}

ValueId reduce_min(Builder& b, ValueId x, const std::vector<bool>& axes) {
  return fold<scalar::Min>(b, x, axes);
}

ValueId reduce_product(Builder& b, ValueId x, const std::vector<bool>& axes) {
  return fold<scalar::Multiply>(b, x, axes);
}

ValueId lp_norm(Builder& b, ValueId x, const std::vector<bool>& axes, Index p) {
  if (p < 1) fail(ErrorCode::kInvalidModel, "expected a positive p, got {}", p);
  if (p == 1) return reduce_sum(b, absolute(b, x), axes);
  if (p == 2) return unary(b, {kernels::UnaryKind::kSqrt}, reduce_sum(b, multiply(b, x, x), axes));
  const ValueId powers = power(b, absolute(b, x), b.integer(p));
  return power(b, reduce_sum(b, powers, axes), like(b, x, 1 / static_cast<double>(p)));
}

Shape with_ones(Shape shape, const std::vector<bool>& axes) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (axes[axis]) shape[axis] = 1;
  }
  return shape;
}

}  // namespace rondel::ops
