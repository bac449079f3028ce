// The host's side of the resident kernel: it cuts a stack into tasks and packs their weights.
#pragma once

#include <span>
#include <vector>

#include "machine.h"
#include "stack.h"

namespace rondel::gpu_bench {

// Each row of the batch is a stream, whose state stays on the device between calls.
class ResidentStack {
 public:
  // Throws Unsupported if the stack does not fit the machine, which must outlive this.
  ResidentStack(const Stack& stack, Machine& machine);

  // Takes from one step to as many as the stack's shape has. The result lasts until the next call.
  [[nodiscard]] std::span<const float> push(std::span<const float> input);
  // Back to a state of zeros.
  void reset() noexcept { call_.initial_states = nullptr; }

 private:
  template <class T>
  T* upload(const std::vector<T>& values);
  void add_stage(const Affine& affine, Task task);

  Machine& machine_;
  StackShape shape_;
  std::vector<DeviceMemory> memory_;
  std::vector<Task> tasks_;
  Call call_{};
  int blocks_ = 0;
  float* input_ = nullptr;
  float* states_[2] = {};
  std::vector<float> result_;  // Call::timed_out and then the output, which cross in one copy.
};

}  // namespace rondel::gpu_bench
