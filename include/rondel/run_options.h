#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>

namespace rondel {

// Ways to end one call early. It then throws Error, with kTimedOut or kCancelled, and has changed
// nothing. A call looks at them when it starts and between kernels.
struct RunOptions {
  std::optional<std::chrono::steady_clock::time_point> deadline{};
  std::stop_token stop{};
  // Asked about every 20 ms, on the thread that made the call only. True cancels.
  std::function<bool()> is_interrupted{};
};

// That long from now. Throws Error if it is negative or not a number.
[[nodiscard]] std::chrono::steady_clock::time_point deadline_in(double seconds);

}  // namespace rondel
