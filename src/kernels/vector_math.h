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
  // exactly 1, with or without FMA.
  [[gnu::always_inline]] static Vec tanh(Vec x) {
    x = clip(x, -8.3515625F, 8.3515625F);
    const Vec s = x * x;
    return polynomial(s, 1.43329579e-8F, 2.129934e-5F, 3.53707583e-3F, 0.134158567F, 1.0F) * x /
           polynomial(s, 8.17186219e-7F, 3.35376797e-4F, 2.60344818e-2F, 0.467491835F, 1.0F);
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

  [[gnu::always_inline]] static Vec swish(Vec x) {
    return x / (V::splat(1) + exp(V::splat(0) - x));
  }

  // Denormals count as zero.
  [[gnu::always_inline]] static Vec log(Vec x) {
    const Vec one = V::splat(1);
    const Vec root = V::splat(1.41421356F);
    const Vec wide = V::mantissa(x);
    const Vec m = V::if_less(root, wide, wide * V::splat(0.5F), wide);
    const Vec n = V::biased_exponent(x) - V::if_less(root, wide, V::splat(126), V::splat(127));
    const Vec usual = V::mul_add(n, V::splat(0.693147181F), log_of_ratio((m - one) / (m + one)));
    const Vec low =
        V::if_less(x, V::splat(0), V::splat(__builtin_nanf("")), V::splat(-__builtin_inff()));
    return V::if_less(x, V::splat(0x1p-126F), low,
                      V::if_less(x, V::splat(__builtin_inff()), usual, x));
  }

  [[gnu::always_inline]] static Vec softplus(Vec x) {
    const Vec fraction = exp(V::splat(0) - V::abs(x));
    return V::at_least(x, V::splat(0)) + log_of_ratio(fraction / (fraction + V::splat(2)));
  }

  // A minimax rational fit up to 3.92, beyond which erf rounds to 1.
  [[gnu::always_inline]] static Vec erf(Vec x) {
    const Vec one = V::splat(1);
    const Vec s = x * x;
    const Vec fit = V::abs(x) *
                    polynomial(s, 2.05008837e-6F, 2.84882932e-4F, 3.76562076e-3F, 5.2748736e-2F,
                               0.190406546F, 1.12837911F) /
                    polynomial(s, 3.80917372e-5F, 1.16253668e-3F, 1.4969225e-2F, 0.114109144F,
                               0.502076149F, 1.0F);
    return V::copy_sign(V::if_less(V::splat(3.92F * 3.92F), s, one, V::at_most(fit, one)), x);
  }

  // From 2^23 on a float has no fraction, so adding that rounds.
  [[gnu::always_inline]] static Vec round(Vec x) {
    const Vec whole = V::splat(0x1p23F);
    return V::if_less(V::abs(x), whole, V::copy_sign(V::abs(x) + whole - whole, x), x);
  }

  // Takes the nearest zero of the function off x, with π in three parts. That is exact enough only
  // with FMA and up to a bound, so other lanes go to the C library.
  template <bool kIsCosine>
  [[gnu::always_inline]] static Vec sine(Vec x) {
    constexpr float kBound = V::kFusesMulAdd ? 3e5F : 0;
    const Vec rounder = V::splat(0x1.8p23F);
    const Vec inverse_pi = V::splat(0.318309886F);
    const Vec size = V::abs(x);
    const Vec whole =
        kIsCosine ? V::floor(size * inverse_pi) : V::mul_add(size, inverse_pi, rounder) - rounder;
    const Vec turns = kIsCosine ? whole + V::splat(0.5F) : whole;
    Vec r = V::mul_add(turns, V::splat(-3.14159274F), size);
    r = V::mul_add(turns, V::splat(8.74227766e-8F), r);
    r = V::mul_add(turns, V::splat(3.43024902e-15F), r);
    const Vec half = whole * V::splat(0.5F);
    const Vec sign = kIsCosine ? V::splat(-1) : V::copy_sign(V::splat(1), x);
    const Vec y = odd_series(r, 2.60017026e-6F, -1.98071585e-4F, 8.33303444e-3F, -0.166666584F) *
                  V::if_less(V::floor(half), half, V::splat(0) - sign, sign);
    if (!V::any_less(V::splat(kBound), size)) return clip(y, -1, 1);
    float arguments[V::kLanes];
    float results[V::kLanes];
    V::store(arguments, x);
    V::store(results, clip(y, -1, 1));
    for (int i = 0; i < V::kLanes; ++i) {
      if (__builtin_fabsf(arguments[i]) > kBound || !V::kFusesMulAdd)
        results[i] = kIsCosine ? __builtin_cosf(arguments[i]) : __builtin_sinf(arguments[i]);
    }
    return V::load(results);
  }

  [[gnu::always_inline]] static Vec atan(Vec x) {
    const Vec one = V::splat(1);
    const Vec size = V::abs(x);
    const Vec angle = odd_series(V::if_less(one, size, one / size, size), 2.92065949e-3F,
                                 -1.63678053e-2F, 4.32116757e-2F, -7.55219994e-2F, 0.106659986F,
                                 -0.14211054F, 0.199937727F, -0.333331527F);
    return V::copy_sign(V::if_less(one, size, V::splat(kHalfPi) - angle, angle), x);
  }

  [[gnu::always_inline]] static Vec asin(Vec x) {
    const Vec angle = reduced_asin(V::abs(x));
    const Vec steep = V::mul_add(angle, V::splat(-2), V::splat(kHalfPi));
    return V::copy_sign(V::if_less(V::splat(0.5F), V::abs(x), steep, angle), x);
  }

  [[gnu::always_inline]] static Vec acos(Vec x) {
    const Vec angle = V::copy_sign(reduced_asin(V::abs(x)), x);
    const Vec end = V::if_less(x, V::splat(0), V::splat(2 * kHalfPi), V::splat(0));
    return V::if_less(V::splat(0.5F), V::abs(x), V::mul_add(angle, V::splat(2), end),
                      V::splat(kHalfPi) - angle);
  }

 private:
  static constexpr float kHalfPi = 1.57079633F;

  // x + x³·polynomial(x²). The coefficients that it gets are minimax fits of the relative error.
  template <class... Coefficients>
  [[gnu::always_inline]] static Vec odd_series(Vec x, Coefficients... coefficients) {
    const Vec s = x * x;
    return V::mul_add(polynomial(s, coefficients...), x * s, x);
  }

  // log((1 + s) / (1 - s)), for s up to a third.
  [[gnu::always_inline]] static Vec log_of_ratio(Vec s) {
    return s * polynomial(s * s, 2.0F / 15, 2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5,
                          2.0F / 3, 2.0F);
  }

  // asin(x) up to a half, and acos(x) / 2 above.
  [[gnu::always_inline]] static Vec reduced_asin(Vec x) {
    const Vec half = V::splat(0.5F);
    return odd_series(V::if_less(half, x, V::sqrt(half - half * x), x), 4.21663018e-2F,
                      2.41795286e-2F, 4.54703708e-2F, 7.49529771e-2F, 0.166667525F);
  }
};

}  // namespace rondel::kernels
