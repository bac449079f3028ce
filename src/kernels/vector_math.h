// Transcendental functions on vectors. NaN passes through all of them.
#pragma once

namespace rondel::kernels {

template <class V>
struct VectorMath {
  using Vec = typename V::Vec;

  [[gnu::always_inline]] static Vec clip(Vec x, float low, float high) {
    return V::at_most(V::at_least(x, V::splat(low)), V::splat(high));
  }

  // Horner's rule, from the highest power down.
  template <class... Rest>
  [[gnu::always_inline]] static Vec polynomial(Vec x, float highest, Rest... rest) {
    Vec sum = V::splat(highest);
    ((sum = V::mul_add(sum, x, V::splat(rest))), ...);
    return sum;
  }

  // A minimax rational fit on [0, 8.5], within 4e-7 of tanh everywhere. At the bound it rounds to
  // exactly 1, with or without FMA, so a saturated forget gate neither leaks nor grows.
  [[gnu::always_inline]] static Vec tanh(Vec x) {
    x = clip(x, -8.3515625F, 8.3515625F);
    const Vec s = x * x;
    return polynomial(s, 1.43329579e-8F, 2.129934e-5F, 3.53707583e-3F, 0.134158567F, 1.0F) * x /
           polynomial(s, 8.17186219e-7F, 3.35376797e-4F, 2.60344818e-2F, 0.467491835F, 1.0F);
  }

  // The cells' sigmoid. Its error is small beside 1, which suits a gate, but not beside a tiny
  // result. It has half the latency of sigmoid().
  [[gnu::always_inline]] static Vec gate(Vec x) {
    const Vec half = V::splat(0.5F);
    return V::mul_add(tanh(x * half), half, half);
  }

  // 2^n · e^r with |r| <= ln(2)/2, within 2 ulp. Results under 2e-38 become zero.
  [[gnu::always_inline]] static Vec exp(Vec x) {
    x = clip(x, -87.4F, 88.8F);
    // Adding 1.5·2^23 rounds to an integer. The 126 leaves the exponent bits of 2^(n-1), which
    // exists even for n = 128.
    const Vec rounder = V::splat(12582912.0F + 126);
    const Vec shifted = V::mul_add(x, V::splat(1.44269504F), rounder);
    const Vec n = shifted - rounder;
    // ln(2) in two parts, of which the first multiplies exactly.
    const Vec r =
        V::mul_add(n, V::splat(2.12194440e-4F), V::mul_add(n, V::splat(-0.693359375F), x));
    const Vec twice = polynomial(r, 2 * 1.38146131e-3F, 2 * 8.36870996e-3F, 2 * 4.16683874e-2F,
                                 2 * 0.166665207F, 2 * 0.499999935F, 2.0F, 2.0F);
    return twice * V::low_bits_as_exponent(shifted);
  }

  [[gnu::always_inline]] static Vec sigmoid(Vec x) {
    const Vec one = V::splat(1);
    return one / (one + exp(V::splat(0) - x));
  }
};

}  // namespace rondel::kernels
