// The cells' activations and updates. Every cell kernel takes them from here, so all give the same
// bits. A step waits for two activations in series, so they are arranged for low latency.
#pragma once

namespace rondel::kernels {

template <class V>
class CellMath {
 public:
  using Vec = typename V::Vec;

  // The sigmoid. Its error is small beside 1, which suits a gate, but not beside a tiny result.
  // Past ±16 it is exactly 0 or 1, so a saturated forget gate neither leaks nor grows.
  [[gnu::always_inline]] static Vec gate(Vec x) {
    return V::mul_add(ratio<2>(x), clipped<2>(x), V::splat(0.5F));
  }

  [[gnu::always_inline]] static Vec tanh(Vec x) { return ratio<1>(x) * clipped<1>(x); }

  // An LSTM's f·c + i·g.
  [[gnu::always_inline]] static Vec next_cell(Vec i, Vec g, Vec f, Vec c) {
    return V::mul_add(i, g, f * c);
  }

  // An LSTM's o·tanh(c).
  [[gnu::always_inline]] static Vec gated_tanh(Vec o, Vec c) {
    return ratio<1>(c) * (o * clipped<1>(c));
  }

  // A GRU's (1 - z)·tanh(x) + z·old.
  [[gnu::always_inline]] static Vec blend_tanh(Vec z, Vec x, Vec old) {
    return V::mul_add(ratio<1>(x), (V::splat(1) - z) * clipped<1>(x), z * old);
  }

 private:
  static constexpr float kBound = 8;

  template <int kScale>
  [[gnu::always_inline]] static Vec clipped(Vec x) {
    return V::at_most(V::at_least(x, V::splat(-kBound * kScale)), V::splat(kBound * kScale));
  }

  // tanh(x / kScale) / (kScale · x), as a minimax rational fit with a relative error under 6e-7. It
  // is exact at 0 and at the bound, with or without FMA. Each polynomial is a product of two
  // quadratics, which has two thirds of the latency of Horner's rule.
  template <int kScale>
  [[gnu::always_inline]] static Vec ratio(Vec x) {
    constexpr float kSquare = kScale * kScale;
    const Vec s = V::at_most(x * x, V::splat(kBound * kBound * kSquare));
    const Vec leading = V::mul_add(s, V::splat(0.0149833737F / kSquare), V::splat(26.6271534F));
    return V::mul_add(leading, s, V::splat(1083.70056F * kSquare)) *
           quadratic(s, kSquare, 163.908539F, 1521.00452F) /
           (quadratic(s, kSquare, 78.4656372F, 187.520035F) *
            quadratic(s, kSquare, 415.139374F, 8790.06641F));
  }

  [[gnu::always_inline]] static Vec quadratic(Vec s, float unit, float b, float c) {
    return V::mul_add(s + V::splat(b * unit), s, V::splat(c * unit * unit));
  }
};

}  // namespace rondel::kernels
