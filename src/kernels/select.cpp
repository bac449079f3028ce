#include <hwy/targets.h>
#include <strings.h>

#include <array>
#include <cstdlib>
#include <string>
#include <vector>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/fail.h"
#include "base/fork.h"
#include "kernels/integer_kernels.h"
#include "kernels/kernels.h"

namespace rondel::kernels {

// Each is defined by one build of target.cpp.
extern const Kernels kAvx512Kernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kPortableKernels;
// And these by one of integer_target.cpp.
extern const IntegerKernels kAvx512VnniKernels;
extern const IntegerKernels kAvx512IntegerKernels;
extern const IntegerKernels kAvx2VnniKernels;
extern const IntegerKernels kAvx2IntegerKernels;
extern const IntegerKernels kPortableIntegerKernels;

namespace {

// AVX-512 and AVX2 each have their own form of VNNI.
bool has_vnni([[maybe_unused]] Index lanes) noexcept {
#if defined(__x86_64__)
  static const std::array<bool, 2> forms = [] {
    unsigned a = 0;
    unsigned b = 0;
    unsigned c = 0;
    unsigned d = 0;
    const bool wide = __get_cpuid_count(7, 0, &a, &b, &c, &d) != 0 && (c & bit_AVX512VNNI) != 0;
    const bool narrow =
        a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) != 0 && (a & bit_AVXVNNI) != 0;
    return std::array{narrow, wide};
  }();
  return forms[lanes == 16 ? 1 : 0];
#else
  return false;
#endif
}

const InitialiseBeforeFork kKernelsBeforeFork([] {
  (void)has_vnni(0);
  (void)runnable_kernels();
});

}  // namespace

GemmFunction Kernels::gemm_for(Precision precision) const noexcept {
  if (precision == Precision::kFp32) return gemm;
  if (precision == Precision::kInt8)
    return gemm_vnni != nullptr && has_vnni(lanes) ? gemm_vnni : gemm_int8;
  if (precision == Precision::kInt16)
    return gemm_int16_vnni != nullptr && has_vnni(lanes) ? gemm_int16_vnni : gemm_int16;
  return precision == Precision::kF16 ? gemm_f16 : gemm_bf16;
}

const IntegerKernels& integer_kernels([[maybe_unused]] const Kernels& floats) noexcept {
#ifdef RONDEL_HAS_AVX512
  if (&floats == &kAvx512Kernels)
    return has_vnni(floats.lanes) ? kAvx512VnniKernels : kAvx512IntegerKernels;
#endif
#ifdef RONDEL_HAS_AVX2
  if (&floats == &kAvx2Kernels)
    return has_vnni(floats.lanes) ? kAvx2VnniKernels : kAvx2IntegerKernels;
#endif
  return kPortableIntegerKernels;
}

std::span<const Kernels* const> runnable_kernels() {
  static const std::vector<const Kernels*> runnable = [] {
    std::vector<const Kernels*> tables;
#ifdef RONDEL_HAS_AVX512
    if ((hwy::SupportedTargets() & HWY_AVX3) != 0) tables.push_back(&kAvx512Kernels);
#endif
#ifdef RONDEL_HAS_AVX2
    if ((hwy::SupportedTargets() & HWY_AVX2) != 0) tables.push_back(&kAvx2Kernels);
#endif
    tables.push_back(&kPortableKernels);
    return tables;
  }();
  return runnable;
}

const Kernels& select_kernels(std::string_view ceiling) {
  constexpr std::array kFastestFirst{"avx512", "avx2", "portable"};
  bool allowed = ceiling.empty();
  for (const char* name : kFastestFirst) {
    allowed |= strcasecmp(std::string(ceiling).c_str(), name) == 0;
    for (const Kernels* table : runnable_kernels()) {
      if (allowed && std::string_view(table->name) == name) return *table;
    }
  }
  fail(ErrorCode::kInvalidArgument, "RONDEL_ISA: expected one of {}, got {}",
       quote_all(kFastestFirst), quote(ceiling));
}

const Kernels& select_kernels() {
  const char* ceiling = std::getenv("RONDEL_ISA");  // NOLINT(concurrency-mt-unsafe): only read.
  return select_kernels(ceiling == nullptr ? "" : ceiling);
}

}  // namespace rondel::kernels
