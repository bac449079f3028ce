#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "rondel/backend.h"
#include "rondel/cuda.h"
#include "rondel/custom_operator.h"
#include "rondel/limits.h"
#include "rondel/partition.h"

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
  std::string precision = "fp32";  // Or narrower weights: "f16", "bf16" or "int8".
  std::string device = "cpu";      // Or "cuda", "cuda:N", "cuda:sim", or one of `backends`.
  Strategy strategy = Strategy::kAuto;
  // How operators are divided into tasks. Under kAuto, any but the default also forces the
  // wavefront, which is the only strategy that has tasks to divide.
  Partition partition = Partition::kChains;
  // By type, such as "Cell" or with a domain "com.example.Cell". These come before built-in ones.
  std::map<std::string, OperatorFactory, std::less<>> operators{};
  std::map<std::string, std::shared_ptr<const Backend>, std::less<>> backends{};
  // If set, before_cut.dot and after_cut.dot are written there.
  std::filesystem::path cut_debug_folder{};
  Limits limits{};
  CudaOptions cuda{};
  // For random operators. With it, the n-th call of every session draws the same numbers.
  std::optional<std::uint64_t> seed{};
};

}  // namespace rondel
