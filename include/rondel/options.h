#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rondel {

// How a recurrence uses its threads. Every choice gives the same bits.
enum class Strategy : std::uint8_t {
  kAuto,       // Whichever is estimated to be fastest, on no more threads than there are cores.
  kSerial,     // The reference: one thread, a step at a time, with nothing hoisted.
  kWavefront,  // Layers and directions run side by side, each on its own block of timesteps.
  kSharded,    // One operator at a time, with its outputs divided among the threads.
};

// From "auto", "serial", "wavefront" or "sharded". Throws Error for any other name.
[[nodiscard]] Strategy strategy_from_name(std::string_view name);

struct SessionOptions {
  // The most threads that one call uses, its own included: 1 to 64, or 0 for as many as the
  // affinity mask and the cgroup quota allow. All sessions draw on one pool.
  int threads = 0;
  std::string precision = "fp32";  // The only one at present.
  std::string device = "cpu";      // Likewise.
  Strategy strategy = Strategy::kAuto;
};

}  // namespace rondel
