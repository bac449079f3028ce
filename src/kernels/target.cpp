// The kernels for one instruction set. The build compiles this file once for each, with that set's
// flags and with RONDEL_TABLE and RONDEL_TABLE_NAME defined. Nothing here may call an inline
// function that other files share, or the linker could give them this file's instructions.
#include <hwy/highway.h>

#include "kernels/make_kernels.h"

namespace rondel::kernels {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The operations that a cell needs, on vectors of any width.
template <class D>
struct Arithmetic {
  using Tag = D;
  using Vec = hn::Vec<Tag>;
  static constexpr Index kLanes = hn::MaxLanes(Tag{});

  static Vec splat(float x) { return hn::Set(Tag{}, x); }
  static Vec splat_lane(Vec x, int lane) {
    const auto lanes = hn::Set(hn::RebindToSigned<Tag>{}, lane);
    return hn::TableLookupLanes(x, hn::IndicesFromVec(Tag{}, lanes));
  }
  static Vec load(const float* p) { return hn::LoadU(Tag{}, p); }
  static void store(float* p, Vec x) { hn::StoreU(x, Tag{}, p); }
  static Vec mul_add(Vec a, Vec b, Vec c) { return hn::MulAdd(a, b, c); }
  static Vec if_less(Vec a, Vec b, Vec yes, Vec no) { return hn::IfThenElse(a < b, yes, no); }
  // Both keep a NaN in x. On x86 Min and Max give their second operand if either is NaN.
#if HWY_TARGET <= HWY_SSSE3
  static Vec at_most(Vec x, Vec bound) { return hn::Min(bound, x); }
  static Vec at_least(Vec x, Vec bound) { return hn::Max(bound, x); }
#else
  static Vec at_most(Vec x, Vec bound) { return if_less(bound, x, bound, x); }
  static Vec at_least(Vec x, Vec bound) { return if_less(x, bound, bound, x); }
#endif
};

// The vector operations that the kernels are written over.
struct Native : Arithmetic<hn::ScalableTag<float>> {
  // Three quarters of the vector registers.
  static constexpr int kAccumulators = kLanes == 16 || HWY_ARCH_ARM_A64 ? 24 : 12;

  // Some processors run 512 bits as two halves, so there half a vector costs half as much.
#if HWY_TARGET <= HWY_AVX3
  using Half = Arithmetic<hn::Half<Tag>>;
  static Half::Vec lower_half(Vec x) { return hn::LowerHalf(x); }
#else
  using Half = Native;
#endif

  // The first n lanes, for n up to kLanes. The others load as zero.
#if HWY_TARGET <= HWY_AVX2
  static Vec load_n(const float* p, Index n) {
    return hn::MaskedLoad(hn::FirstN(Tag{}, n), Tag{}, p);
  }
#else
  static Vec load_n(const float* p, Index n) {
    float lanes[kLanes] = {};
    for (Index i = 0; i < n; ++i) lanes[i] = p[i];
    return load(lanes);
  }
#endif
  static void store_n(float* p, Vec x, Index n) {
#if HWY_TARGET <= HWY_AVX3
    hn::BlendedStore(x, hn::FirstN(Tag{}, n), Tag{}, p);
#else
    // AVX2's masked store is microcoded on AMD processors, and slower than this.
    float lanes[kLanes];
    store(lanes, x);
    const float* from = lanes;
#pragma GCC unroll 4
    for (Index piece = kLanes; piece > 0; piece /= 2) {
      if ((n & piece) == 0) continue;
      __builtin_memcpy(p, from, piece * sizeof(float));
      p += piece;
      from += piece;
    }
#endif
  }
  static Vec keep_n(Vec x, Index n, Vec rest) {
    return hn::IfThenElse(hn::FirstN(Tag{}, n), x, rest);
  }

  // Some neighbouring lanes. A load touches no memory for the others, which it gives as zero.
#if HWY_TARGET <= HWY_AVX2
  using Lanes = hn::Mask<Tag>;
  static Lanes lanes_between(Index begin, Index end) {
    const auto first = [](Index n) {
      return hn::FirstN(Tag{}, n < 0 ? 0 : (n < kLanes ? n : kLanes));
    };
    return hn::AndNot(first(begin), first(end));
  }
  static Vec load_lanes(const float* p, Lanes lanes) { return hn::MaskedLoad(lanes, Tag{}, p); }
#else
  using Lanes = Range;
  static Lanes lanes_between(Index begin, Index end) { return {begin, end}; }
  static Vec load_lanes(const float* p, Lanes lanes) {
    float all[kLanes];
    for (Index i = 0; i < kLanes; ++i) all[i] = i >= lanes.begin && i < lanes.end ? p[i] : 0;
    return load(all);
  }
#endif

  // Every other lane of a, then of b.
#if HWY_TARGET == HWY_SCALAR
  static Vec evens(Vec a, Vec /*b*/) { return a; }
  static Vec odds(Vec /*a*/, Vec b) { return b; }
#else
  static Vec evens(Vec a, Vec b) { return hn::ConcatEven(Tag{}, b, a); }
  static Vec odds(Vec a, Vec b) { return hn::ConcatOdd(Tag{}, b, a); }
#endif
  // The reverse of those.
  static void store_pairs(float* p, Vec a, Vec b) { hn::StoreInterleaved2(a, b, Tag{}, p); }

  static constexpr bool kFusesMulAdd = HWY_TARGET <= HWY_AVX2 || HWY_TARGET == HWY_NEON;
  static Vec if_nan(Vec x, Vec no) { return hn::IfThenElse(hn::IsNaN(x), x, no); }
  static bool any_less(Vec a, Vec b) { return !hn::AllFalse(Tag{}, a < b); }
  static Vec copy_sign(Vec size, Vec sign) { return hn::CopySign(size, sign); }
  static Vec abs(Vec x) { return hn::Abs(x); }
  static Vec sqrt(Vec x) { return hn::Sqrt(x); }
  static Vec floor(Vec x) { return hn::Floor(x); }
  static Vec ceil(Vec x) { return hn::Ceil(x); }
  // Moves the low bits of x's mantissa into the exponent.
  static Vec low_bits_as_exponent(Vec x) {
    return hn::BitCast(Tag{}, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>{}, x)));
  }
  // A positive normal number is mantissa · 2^(biased exponent - 127), with the mantissa in [1, 2).
  static Vec biased_exponent(Vec x) {
    return hn::ConvertTo(Tag{}, hn::ShiftRight<23>(hn::BitCast(hn::RebindToSigned<Tag>{}, x)));
  }
  static Vec mantissa(Vec x) { return hn::Or(hn::AndNot(splat(__builtin_inff()), x), splat(1)); }
  static float sum(Vec x) { return hn::GetLane(hn::SumOfLanes(Tag{}, x)); }
  static float largest(Vec x) { return hn::GetLane(hn::MaxOfLanes(Tag{}, x)); }

  // For narrow weights. Memory is read as bytes, which may alias anything.
  using IntTag = hn::RebindToSigned<Tag>;
  using Ints = hn::Vec<IntTag>;
  static Ints splat_int(std::int32_t x) { return hn::Set(IntTag{}, x); }
  static Ints load_ints(const void* p) {
    Ints x;
    __builtin_memcpy(&x.raw, p, sizeof x.raw);
    return x;
  }
  static Vec to_floats(Ints x) { return hn::ConvertTo(Tag{}, x); }
  static Vec low_bf16(Ints x) { return hn::BitCast(Tag{}, hn::ShiftLeft<16>(x)); }
  static Vec high_bf16(Ints x) { return hn::BitCast(Tag{}, hn::And(x, splat_int(-65536))); }
  static Vec load_f16(const std::uint16_t* p) {
    return hn::PromoteTo(Tag{}, hn::LoadU(hn::Rebind<hwy::float16_t, Tag>{},
                                          reinterpret_cast<const hwy::float16_t*>(p)));
  }
  // Elsewhere Highway's conversions neither round to the nearest nor keep infinities.
  static constexpr bool kConvertsFloat16 = HWY_TARGET <= HWY_AVX2;
#if HWY_TARGET <= HWY_AVX2
  static void store_f16(std::uint16_t* p, Vec x) {
    const hn::Rebind<hwy::float16_t, Tag> halves;
    hn::StoreU(hn::DemoteTo(halves, x), halves, reinterpret_cast<hwy::float16_t*>(p));
  }
#endif
  // Rounds to bytes from 0 to 255.
  static void store_levels(std::uint8_t* p, Vec x) {
    const hn::Rebind<std::uint8_t, Tag> bytes;
    hn::StoreU(hn::DemoteTo(bytes, hn::NearestInt(x)), bytes, p);
  }

  // Adds to each lane the dot product of its four levels, less kLevelOffset, and its four signed
  // weights. See Kernels::limits_int8_pairs() for why nothing saturates.
  static constexpr float kLevelOffset = HWY_TARGET == HWY_NEON ? 128 : 0;
  static Ints add_dot(Ints sums, Ints levels, Ints weights) {
#if HWY_TARGET <= HWY_AVX3
    return sums + Ints{_mm512_madd_epi16(_mm512_maddubs_epi16(levels.raw, weights.raw),
                                         _mm512_set1_epi16(1))};
#elif HWY_TARGET == HWY_AVX2
    sums += Ints{
        _mm256_madd_epi16(_mm256_maddubs_epi16(levels.raw, weights.raw), _mm256_set1_epi16(1))};
    asm("" : "+x"(sums.raw));  // Or GCC regroups the additions, and runs out of registers.
    return sums;
#elif HWY_TARGET == HWY_NEON
    const int8x16_t x = veorq_s8(vreinterpretq_s8_s32(levels.raw), vdupq_n_s8(-128));
    const int8x16_t w = vreinterpretq_s8_s32(weights.raw);
    return Ints(vpadalq_s16(
        sums.raw, vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(w)), vmull_high_s8(x, w))));
#else
    for (int shift = 0; shift < 32; shift += 8) {
      sums += hn::And(hn::ShiftRightSame(levels, shift), splat_int(255)) *
              hn::ShiftRight<24>(hn::ShiftLeftSame(weights, 24 - shift));
    }
    return sums;
#endif
  }

  // The same two for levels and weights of 16 bits, which are both signed, and go in pairs.
  static void store_wide_levels(std::uint8_t* p, Vec x) {
    const hn::Rebind<std::int16_t, Tag> halves;
    const auto levels = hn::DemoteTo(halves, hn::NearestInt(x));
    __builtin_memcpy(p, &levels.raw, 2 * kLanes);
  }
  static Ints add_wide_dot(Ints sums, Ints levels, Ints weights) {
#if HWY_TARGET <= HWY_AVX3
    asm("vpaddd %1, %0, %0" : "+v"(sums.raw) : "v"(_mm512_madd_epi16(levels.raw, weights.raw)));
    return sums;
#elif HWY_TARGET == HWY_AVX2
    asm("vpaddd %1, %0, %0" : "+x"(sums.raw) : "x"(_mm256_madd_epi16(levels.raw, weights.raw)));
    return sums;
#else
    const auto low = [](Ints x) { return hn::ShiftRight<16>(hn::ShiftLeft<16>(x)); };
    return sums + low(levels) * low(weights) +
           hn::ShiftRight<16>(levels) * hn::ShiftRight<16>(weights);
#endif
  }
};

#if HWY_TARGET <= HWY_AVX2
// The instruction is written out, so that no compiler flag lets VNNI into the other kernels.
struct WithVnni : Native {
  static Ints add_dot(Ints sums, Ints levels, Ints weights) {
#if HWY_TARGET <= HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(levels.raw), "v"(weights.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(levels.raw), "x"(weights.raw));
#endif
    return sums;
  }
  static Ints add_wide_dot(Ints sums, Ints levels, Ints weights) {
#if HWY_TARGET <= HWY_AVX3
    asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(levels.raw), "v"(weights.raw));
#else
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums.raw) : "x"(levels.raw), "x"(weights.raw));
#endif
    return sums;
  }
};
template <Precision kPrecision>
constexpr GemmFunction kVnniGemm = RoundedGemmKernel<WithVnni, kPrecision>::run;
#else
template <Precision kPrecision>
constexpr GemmFunction kVnniGemm = nullptr;
#endif

#ifdef RONDEL_LANES
static_assert(Native::kLanes == RONDEL_LANES, "the compiler flags did not select this target");
#endif

}  // namespace

extern constinit const Kernels RONDEL_TABLE = make_kernels<Native>(
    RONDEL_TABLE_NAME, kVnniGemm<Precision::kInt8>, kVnniGemm<Precision::kInt16>);

}  // namespace rondel::kernels
