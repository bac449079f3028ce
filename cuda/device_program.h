#pragma once

#include <memory>
#include <vector>

#include "base/fork.h"
#include "cuda/device_loop.h"
#include "primitives/kernel.h"

namespace rondel::cuda {

// What a session's programs share. Safe to use from many threads.
class DeviceSession {
 public:
  DeviceSession(std::shared_ptr<Device> device, CudaOptions options)
      : device_(std::move(device)), options_(std::move(options)), weights_(*device_) {}

  [[nodiscard]] const CudaOptions& options() const noexcept { return options_; }
  [[nodiscard]] Setting setting(Index lanes, std::vector<Memory>& held) {
    return {options_, device_->thresholds(), lanes, weights_, held};
  }

  // Lends `run` a context that no other call has. If it throws, that context is not used again.
  void with_context(FunctionRef<void(Context&)> run);

 private:
  std::shared_ptr<Device> device_;
  CudaOptions options_;
  ResidentWeights weights_;
  Mutex mutex_;
  std::vector<std::unique_ptr<Context>> spare_;  // As many as there have been calls at once.
};

// A graph that the device supports, ready to run. It is immutable. Its inputs cross in one copy
// from pinned memory and its outputs in another, and between them nothing waits for the host.
class DeviceProgram : public std::enable_shared_from_this<DeviceProgram> {
 public:
  // Uploads the graph's constants. `lanes` is how the CPU's kernels interleave gates.
  DeviceProgram(ir::Graph graph, std::shared_ptr<DeviceSession> session, Index lanes);

  // On the operands that `call` has at `step`. Returns when the outputs are there.
  void run(const ops::Call& call, Index step) const;

  // Without its name.
  [[nodiscard]] DevicePartReport report() const;

 private:
  class Compiler;

  std::shared_ptr<DeviceSession> session_;  // First, since the device must outlive its memory.
  std::vector<Memory> constants_;
  // Where each port lies, both in pinned memory and in the arena.
  std::vector<Range> inputs_;
  std::vector<Range> outputs_;
  Range all_inputs_;
  Range all_outputs_;
  std::vector<Script> scripts_;  // For stream 0: before each loop, and after the last.
  std::vector<DeviceLoop> loops_;
  Needs needs_;
};

}  // namespace rondel::cuda
