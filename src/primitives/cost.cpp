#include "primitives/cost.h"

#include <unistd.h>

#include <chrono>
#include <cmath>
#include <limits>
#include <vector>

#include "base/fork.h"

namespace rondel::ops::cost {
namespace {

// The best of a few, since another thread may get the core in the middle of one.
double time_product_ns(const kernels::Kernels& table, const kernels::Gemm& product) noexcept {
  using Clock = std::chrono::steady_clock;
  double best_ns = std::numeric_limits<double>::infinity();
  for (int trial = 0; trial < 6; ++trial) {
    const Clock::time_point start = Clock::now();
    table.gemm(product);
    const std::chrono::duration<double, std::nano> taken = Clock::now() - start;
    best_ns = std::min(best_ns, std::max(taken.count(), 1.0));
  }
  return best_ns;
}

// Rounded down to a power of two, so that a busy moment seldom changes a plan. A core that is
// slower than the nominal one also hands work over more slowly, which leaves the same plans best.
double speed_from(double nominal_ns, double measured_ns) noexcept {
  return std::clamp(std::exp2(std::floor(std::log2(nominal_ns / measured_ns))), 1.0, 4.0);
}

// Takes some 100 µs. The weights are larger than any L1 and smaller than any L2.
Machine measure_machine() noexcept {
  constexpr Index kDepth = 64;
  constexpr Index kColumns = 512;
  constexpr Index kRows = 6;
  alignas(64) static float weights[kDepth * kColumns];
  alignas(64) static float results[kRows * kColumns];
  std::ranges::fill(weights, 1.0F);
  const kernels::Kernels& table = *kernels::runnable_kernels().front();
  const auto time_rows = [&](Index rows) {
    return time_product_ns(table, {.a = {weights, kDepth},
                                   .weights = weights,
                                   .c = {results, kColumns},
                                   .rows = rows,
                                   .depth = kDepth,
                                   .columns = {0, kColumns}});
  };
  Machine found;
  found.arithmetic_speed =
      speed_from(nominal_multiply_add_ns(kRows * kDepth * kColumns, table.lanes), time_rows(kRows));
  found.l2_speed = speed_from(nominal_stream_ns(sizeof weights), time_rows(1));
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const Index bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) found.l2_bytes = bytes;
#endif
  return found;
}

const InitialiseBeforeFork kMachineBeforeFork([] { (void)machine(); });

}  // namespace

const Machine& machine() noexcept {
  static const Machine kMeasured = measure_machine();
  return kMeasured;
}

}  // namespace rondel::ops::cost
