#include "kernels/emulated.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "kernels/make_kernels.h"

namespace rondel::kernels {
namespace {

// Out of line throughout: the tiles unroll hundreds of these, and speed is of no concern.
struct Emulated {
  static constexpr Index kLanes = 16;
  static constexpr int kAccumulators = 24;
  using Half = Emulated;

  struct Vec {
    std::array<float, kLanes> lanes;

    [[gnu::noinline]] Vec operator+(const Vec& b) const { return map(std::plus{}, *this, b); }
    [[gnu::noinline]] Vec operator-(const Vec& b) const { return map(std::minus{}, *this, b); }
    [[gnu::noinline]] Vec operator*(const Vec& b) const { return map(std::multiplies{}, *this, b); }
    [[gnu::noinline]] Vec operator/(const Vec& b) const { return map(std::divides{}, *this, b); }
  };

  template <class F, class... Vecs>
  [[gnu::noinline]] static Vec map(const F& f, const Vecs&... operands) {
    Vec result{};
    for (Index i = 0; i < kLanes; ++i) result.lanes[i] = f(operands.lanes[i]...);
    return result;
  }

  [[gnu::noinline]] static Vec load_n(const float* p, Index n) {
    Vec x{};
    std::copy_n(p, n, x.lanes.begin());
    return x;
  }
  [[gnu::noinline]] static void store_n(float* p, const Vec& x, Index n) {
    std::copy_n(x.lanes.begin(), n, p);
  }
  static Vec load(const float* p) { return load_n(p, kLanes); }
  static void store(float* p, const Vec& x) { store_n(p, x, kLanes); }
  static Vec splat(float x) {
    return map([x] { return x; });
  }
  static Vec splat_lane(const Vec& x, int lane) { return splat(x.lanes[lane]); }
  static Vec keep_n(const Vec& x, Index n, Vec rest) {
    store_n(rest.lanes.data(), x, n);
    return rest;
  }
  using Lanes = Range;
  static Lanes lanes_between(Index begin, Index end) { return {begin, end}; }
  static Vec load_lanes(const float* p, Lanes lanes) {
    return each_lane([&](Index i) { return i >= lanes.begin && i < lanes.end ? p[i] : 0; });
  }
  static Vec every_other(const Vec& a, const Vec& b, Index first) {
    return each_lane(
        [&](Index i) { return (i < kLanes / 2 ? a : b).lanes[2 * i % kLanes + first]; });
  }
  static Vec evens(const Vec& a, const Vec& b) { return every_other(a, b, 0); }
  static Vec odds(const Vec& a, const Vec& b) { return every_other(a, b, 1); }
  [[gnu::noinline]] static void store_pairs(float* p, const Vec& a, const Vec& b) {
    for (Index i = 0; i < 2 * kLanes; ++i) p[i] = (i % 2 == 0 ? a : b).lanes[i / 2];
  }
  static constexpr bool kFusesMulAdd = true;
  static constexpr bool kConvertsFloat16 = false;
  static Vec mul_add(const Vec& a, const Vec& b, const Vec& c) {
    return map([](float u, float v, float w) { return std::fma(u, v, w); }, a, b, c);
  }
  static Vec if_less(const Vec& a, const Vec& b, const Vec& yes, const Vec& no) {
    return map([](float u, float v, float y, float n) { return u < v ? y : n; }, a, b, yes, no);
  }
  static Vec at_most(const Vec& x, const Vec& bound) { return if_less(bound, x, bound, x); }
  static Vec at_least(const Vec& x, const Vec& bound) { return if_less(x, bound, bound, x); }
  static Vec if_nan(const Vec& x, const Vec& no) {
    return map([](float v, float n) { return std::isnan(v) ? v : n; }, x, no);
  }
  static bool any_less(const Vec& a, const Vec& b) {
    return sum(if_less(a, b, splat(1), splat(0))) > 0;
  }
  static Vec copy_sign(const Vec& size, const Vec& sign) {
    return map([](float u, float v) { return std::copysign(u, v); }, size, sign);
  }
  static Vec biased_exponent(const Vec& x) {
    return map([](float v) { return std::logb(v) + 127; }, x);
  }
  static Vec mantissa(const Vec& x) {
    return map([](float v) { return v / std::exp2(std::logb(v)); }, x);
  }
  static Vec abs(const Vec& x) {
    return map([](float v) { return std::abs(v); }, x);
  }
  static Vec sqrt(const Vec& x) {
    return map([](float v) { return std::sqrt(v); }, x);
  }
  static Vec floor(const Vec& x) {
    return map([](float v) { return std::floor(v); }, x);
  }
  static Vec ceil(const Vec& x) {
    return map([](float v) { return std::ceil(v); }, x);
  }
  static Vec low_bits_as_exponent(const Vec& x) {
    return map([](float v) { return std::bit_cast<float>(std::bit_cast<std::uint32_t>(v) << 23); },
               x);
  }
  static float sum(const Vec& x) { return std::reduce(x.lanes.begin(), x.lanes.end()); }
  static float largest(const Vec& x) { return std::ranges::max(x.lanes); }

  // With NEON's offset, which no x86 table has.
  using Ints = std::array<std::int32_t, kLanes>;
  static constexpr float kLevelOffset = 128;
  [[gnu::noinline]] static Ints splat_int(std::int32_t x) {
    Ints all;
    all.fill(x);
    return all;
  }
  [[gnu::noinline]] static Ints load_ints(const void* p) {
    Ints x;
    std::memcpy(&x, p, sizeof x);
    return x;
  }
  template <class F>
  [[gnu::noinline]] static Vec each_lane(const F& f) {
    Vec result{};
    for (Index i = 0; i < kLanes; ++i) result.lanes[i] = f(i);
    return result;
  }
  static Vec to_floats(const Ints& x) {
    return each_lane([&](Index i) { return static_cast<float>(x[i]); });
  }
  static Vec low_bf16(const Ints& x) {
    return each_lane([&](Index i) { return std::bit_cast<float>(x[i] << 16); });
  }
  static Vec high_bf16(const Ints& x) {
    return each_lane([&](Index i) { return std::bit_cast<float>(x[i] & -65536); });
  }
  static Vec load_f16(const std::uint16_t* p) {
    return each_lane([&](Index i) {
      const int exponent = p[i] >> 10 & 31;
      const int mantissa = (p[i] & 1023) + (exponent > 0 ? 1024 : 0);
      return std::ldexp(static_cast<float>(p[i] >= 0x8000 ? -mantissa : mantissa),
                        std::max(exponent, 1) - 25);
    });
  }
  [[gnu::noinline]] static void store_levels(std::uint8_t* p, const Vec& x) {
    for (const float level : x.lanes)
      *p++ = static_cast<std::uint8_t>(std::clamp(std::lrint(level), 0L, 255L));
  }
  [[gnu::noinline]] static Ints add_dot(Ints sums, const Ints& levels, const Ints& weights) {
    const auto* a = reinterpret_cast<const std::uint8_t*>(&levels);
    const auto* w = reinterpret_cast<const std::int8_t*>(&weights);
    for (Index i = 0; i < 4 * kLanes; ++i) sums[i / 4] += (a[i] - 128) * w[i];
    return sums;
  }
  [[gnu::noinline]] static void store_wide_levels(std::uint8_t* p, const Vec& x) {
    std::array<std::int16_t, kLanes> levels{};
    for (Index i = 0; i < kLanes; ++i)
      levels[i] = static_cast<std::int16_t>(std::lrint(x.lanes[i]));
    std::memcpy(p, levels.data(), sizeof levels);
  }
  [[gnu::noinline]] static Ints add_wide_dot(Ints sums, const Ints& levels, const Ints& weights) {
    const auto a = std::bit_cast<std::array<std::int16_t, 2 * kLanes>>(levels);
    const auto w = std::bit_cast<std::array<std::int16_t, 2 * kLanes>>(weights);
    for (Index i = 0; i < 2 * kLanes; ++i) sums[i / 2] += a[i] * w[i];
    return sums;
  }
};

constexpr Kernels kEmulated = make_kernels<Emulated>("emulated16");

}  // namespace

std::vector<const Kernels*> tables_under_test() {
  std::vector<const Kernels*> tables(runnable_kernels().begin(), runnable_kernels().end());
  tables.push_back(&kEmulated);
  return tables;
}

}  // namespace rondel::kernels
