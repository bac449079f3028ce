#include "primitives/softmax.h"

#include <algorithm>
#include <cmath>

#include "primitives/activations.h"
#include "primitives/arithmetic.h"
#include "primitives/backward.h"
#include "primitives/cost.h"
#include "primitives/reduction.h"

namespace rondel::ops {
namespace {

using kernels::UnaryKind;

void softmax_of_doubles(bool logarithm, const double* x, double* y, Index length) noexcept {
  const double* peak = std::max_element(x, x + length);
  double others = 0;  // Kept apart from the peak's 1, beside which a small sum would be lost.
  for (Index i = 0; i < length; ++i)
    others += x + i == peak ? x[i] - *peak : std::exp(x[i] - *peak);
  const double shift = std::log1p(others);
  for (Index i = 0; i < length; ++i)
    y[i] = logarithm ? x[i] - *peak - shift : std::exp(x[i] - *peak - shift);
}

class Softmax final : public RowWise {
 public:
  Softmax(Index first_axis, bool logarithm) : RowWise(first_axis), logarithm_(logarithm) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override {
    const auto run = [softmax = target.kernels.softmax, logarithm = logarithm_, count = rows(node),
                      length = columns(node),
                      is_wide = node.out().dtype == DType::kFloat64](const Call& call, Index step) {
      if (!is_wide) {
        return softmax(logarithm, {call.in<float>(0, step), length},
                       {call.out<float>(0, step), length}, count, length);
      }
      for (Index at = 0; at < count * length; at += length)
        softmax_of_doubles(logarithm, call.in<double>(0, step) + at, call.out<double>(0, step) + at,
                           length);
    };
    return {.run = each_step(run), .step_ns = cost::map_ns(node.out().elements(), 20)};
  }

  [[nodiscard]] RowFunction function() const override {
    return {logarithm_ ? RowFunction::Kind::kLogSoftmax : RowFunction::Kind::kSoftmax};
  }

  void differentiate(Backward& d) const override {
    Builder& b = d.b;
    const ValueId y = as_rows(d, d.out());
    const ValueId dy = as_rows(d, d.gradient());
    if (logarithm_) {
      d.give(0, subtract(b, dy, multiply(b, unary(b, {UnaryKind::kExp}, y), sum_of_rows(b, dy))));
    } else {
      d.give(0, multiply(b, y, subtract(b, dy, sum_of_rows(b, multiply(b, dy, y)))));
    }
  }

 private:
  bool logarithm_;
};

}  // namespace

ValueId softmax(Builder& b, ValueId x, Index first_axis, bool logarithm) {
  return b.emit(Softmax(first_axis, logarithm), {x}, b.symbolic_type(x));
}

}  // namespace rondel::ops
