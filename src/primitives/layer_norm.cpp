#include "primitives/layer_norm.h"

#include "primitives/activations.h"
#include "primitives/arithmetic.h"
#include "primitives/backward.h"
#include "primitives/cost.h"
#include "primitives/reduction.h"

namespace rondel::ops {
namespace {

using kernels::UnaryKind;

// Its other inputs are a scale and a shift, each of one row.
class LayerNorm final : public RowWise {
 public:
  LayerNorm(Index first_axis, float epsilon) : RowWise(first_axis), epsilon_(epsilon) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override {
    const auto run = [layer_norm = target.kernels.layer_norm, epsilon = epsilon_,
                      count = rows(node), length = columns(node)](const Call& call, Index step) {
      layer_norm({call.in<float>(1, step), call.in<float>(2, step), epsilon},
                 {call.in<float>(0, step), length}, {call.out<float>(0, step), length}, count,
                 length);
    };
    return {.run = each_step(run), .step_ns = cost::map_ns(node.out().elements(), 10)};
  }

  [[nodiscard]] RowFunction function() const override {
    return {RowFunction::Kind::kLayerNorm, epsilon_};
  }

  void differentiate(Backward& d) const override {
    Builder& b = d.b;
    const auto mean = [&](ValueId matrix) { return sum_of_rows(b, matrix, true); };
    const ValueId x = as_rows(d, d.in());
    const ValueId dy = as_rows(d, d.gradient());
    const ValueId centred = subtract(b, x, mean(x));
    const ValueId gain = inverse_root(b, mean(unary(b, {UnaryKind::kSquare}, centred)), epsilon_);
    const ValueId standard = multiply(b, centred, gain);
    const ValueId scaled = multiply(b, dy, reshape(b, d.in(1), {b.shape(x)[1]}));
    const ValueId along = multiply(b, standard, mean(multiply(b, scaled, standard)));
    d.give(0, multiply(b, subtract(b, subtract(b, scaled, mean(scaled)), along), gain));
    d.give(1, reshape(b, multiply(b, dy, standard), b.shape(d.out())));
    d.give(2, d.gradient());
  }

 private:
  float epsilon_;
};

}  // namespace

ValueId layer_norm(Builder& b, ValueId x, Index first_axis, float epsilon, ValueId scale,
                   ValueId shift) {
  return b.emit(LayerNorm(first_axis, epsilon), {x, scale, shift}, b.symbolic_type(x));
}

}  // namespace rondel::ops
