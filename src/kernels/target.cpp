// The kernels for one instruction set. The build compiles this file once for each, with that set's
// flags and with RONDEL_TABLE and RONDEL_TABLE_NAME defined. Nothing here may call an inline
// function that other files share, or the linker could give them this file's instructions.
#include <hwy/highway.h>

#include "kernels/make_kernels.h"

namespace rondel::kernels {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The vector operations that the kernels are written over.
struct Native {
  using Tag = hn::ScalableTag<float>;
  using Vec = hn::Vec<Tag>;
  static constexpr Index kLanes = hn::MaxLanes(Tag{});
  // Three quarters of the vector registers.
  static constexpr int kAccumulators = kLanes == 16 || HWY_ARCH_ARM_A64 ? 24 : 12;

  static Vec splat(float x) { return hn::Set(Tag{}, x); }
  static Vec load(const float* p) { return hn::LoadU(Tag{}, p); }
  static void store(float* p, Vec x) { hn::StoreU(x, Tag{}, p); }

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
  static Vec if_nan(Vec x, Vec no) { return hn::IfThenElse(hn::IsNaN(x), x, no); }
  static Vec abs(Vec x) { return hn::Abs(x); }
  static Vec sqrt(Vec x) { return hn::Sqrt(x); }
  static Vec floor(Vec x) { return hn::Floor(x); }
  static Vec ceil(Vec x) { return hn::Ceil(x); }
  // Moves the low bits of x's mantissa into the exponent.
  static Vec low_bits_as_exponent(Vec x) {
    return hn::BitCast(Tag{}, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>{}, x)));
  }
  static float sum(Vec x) { return hn::GetLane(hn::SumOfLanes(Tag{}, x)); }
  static float largest(Vec x) { return hn::GetLane(hn::MaxOfLanes(Tag{}, x)); }
};

#ifdef RONDEL_LANES
static_assert(Native::kLanes == RONDEL_LANES, "the compiler flags did not select this target");
#endif

}  // namespace

extern constinit const Kernels RONDEL_TABLE = make_kernels<Native>(RONDEL_TABLE_NAME);

}  // namespace rondel::kernels
