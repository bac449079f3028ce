// How scripts/gpu-check times every contestant.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string_view>
#include <vector>

namespace rondel::gpu_bench {

inline constexpr std::chrono::milliseconds kTimingPeriod{200};

// Calls `call` for that long, and at least once, and prints a row with its median in microseconds.
template <class Call>
void print_median_time(std::string_view shape, std::string_view method,
                       std::chrono::milliseconds period, const Call& call) {
  using Timer = std::chrono::steady_clock;
  const auto end = Timer::now() + period;
  std::vector<double> times;
  while (times.empty() || Timer::now() < end) {
    const auto start = Timer::now();
    call();
    times.push_back(std::chrono::duration<double, std::micro>(Timer::now() - start).count());
  }
  std::ranges::sort(times);
  fmt::print("{}\t{}\t{:.1f}\n", shape, method, times[times.size() / 2]);
  (void)std::fflush(stdout);
}

}  // namespace rondel::gpu_bench
