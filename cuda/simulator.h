#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "cuda/device.h"

namespace rondel::cuda {

struct SimulatorOptions {
  std::uint32_t seed = 0;
  Thresholds thresholds{};
  // Told the name of each method of Device or Stream as it is called, and may throw to fail that
  // call. If it returns false, a wait or a replay is dropped, and a capture is refused.
  std::function<bool(std::string_view)> intercept{};
};

// A device on the CPU that takes every liberty that CUDA may. Work runs only when the host waits
// for it, and then in a seeded order that starves some streams and races others ahead. New memory
// holds NaN. An unordered access, or one out of bounds, fails the next synchronise().
[[nodiscard]] std::shared_ptr<Device> make_simulator(SimulatorOptions options = {});

}  // namespace rondel::cuda
