// What runs the resident kernel: a GPU, or threads of the CPU.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "resident_kernel.h"

namespace rondel::gpu_bench {

using DeviceMemory = std::shared_ptr<std::byte>;

// One copy in before a call's work, and one copy out after it.
struct Transfers {
  std::span<const std::byte> input;
  std::byte* device_input = nullptr;
  const std::byte* device_output = nullptr;
  std::span<std::byte> output;
};

class Machine {
 public:
  virtual ~Machine() = default;

  [[nodiscard]] virtual int block_threads() const = 0;
  // How many blocks can all be resident at once.
  [[nodiscard]] virtual int max_blocks() const = 0;

  [[nodiscard]] virtual DeviceMemory upload(std::span<const std::byte> bytes) = 0;
  // Returns when the output has arrived.
  virtual void run(const Call& call, int blocks, const Transfers& transfers) = 0;
};

// Throws if there is no GPU, or if this program was built without the CUDA toolkit.
[[nodiscard]] std::unique_ptr<Machine> open_gpu_machine();

// It starts a thread for each thread of each block. `block_threads` is a multiple of a warp's.
[[nodiscard]] std::unique_ptr<Machine> make_cpu_machine(int block_threads, int max_blocks);

}  // namespace rondel::gpu_bench
