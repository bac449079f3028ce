#include <hwy/targets.h>
#include <strings.h>

#include <array>
#include <cstdlib>
#include <string>
#include <vector>

#include "base/fail.h"
#include "kernels/kernels.h"

namespace rondel::kernels {

// Each is defined by one build of target.cpp.
extern const Kernels kAvx512Kernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kPortableKernels;

std::span<const Kernels* const> runnable_kernels() {
  static const std::vector<const Kernels*> runnable = [] {
    std::vector<const Kernels*> tables;
#if defined(__x86_64__)
    const auto targets = hwy::SupportedTargets();
    if ((targets & HWY_AVX3) != 0) tables.push_back(&kAvx512Kernels);
    if ((targets & HWY_AVX2) != 0) tables.push_back(&kAvx2Kernels);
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
