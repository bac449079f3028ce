// An operation made ready for one set of shapes, and how it is called.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "base/integers.h"
#include "kernels/kernels.h"
#include "primitives/run_context.h"
#include "rondel/annotation.h"
#include "rondel/custom_operator.h"

namespace rondel::ops {

// Where a tensor lies at each step of a call. Its step_bytes is zero if all steps share it, and
// negative for a sequence read backwards.
using Operand = Operands::Place;

// Every kernel takes a block of steps, so that any of them can be hoisted out of a recurrence.
struct Call {
  const Operand* inputs = nullptr;
  const Operand* outputs = nullptr;
  Index steps = 1;
  Index position = 0;  // How many steps of the run came before.
  std::byte* scratch = nullptr;
  int threads = 1;                      // How many it may divide its outputs among.
  const RunContext* context = nullptr;  // Null for a plain run.
  Index total_steps = 1;                // Of the run.

  template <class T>
  [[nodiscard]] const T* in(int input, Index step = 0) const noexcept {
    return reinterpret_cast<const T*>(inputs[input].data + step * inputs[input].step_bytes);
  }
  template <class T>
  [[nodiscard]] T* out(int output, Index step = 0) const noexcept {
    return reinterpret_cast<T*>(outputs[output].data + step * outputs[output].step_bytes);
  }
  [[nodiscard]] float* scratch_floats() const noexcept { return reinterpret_cast<float*>(scratch); }
};

inline constexpr Index kFloatBytes = sizeof(float);

[[nodiscard]] inline Index step_floats(const Operand& operand) noexcept {
  return operand.step_bytes / kFloatBytes;
}

// How a kernel shares one call among threads.
struct Sharing {
  Scheme scheme = Scheme::kNone;
  int parts = 1;
};

// A product of one operand and constant float weights. They live as long as its kernel's `run`.
struct ConstantProduct {
  const float* weights = nullptr;
  const float* bias = nullptr;
  Index depth = 0;
  Index columns = 0;
  Index rows = 0;
};

struct Kernel {
  // Safe to call from many threads at once. It allocates nothing, and throws only for bad data.
  std::function<void(const Call&)> run{};
  // In place of `run`, for an asynchronous operator. It gets one step, and its operands stay valid.
  std::function<void(const Call&, const Completion&)> start{};
  Index scratch_bytes = 0;
  // Estimates for the planner, on one thread.
  double step_ns = 0;
  double call_ns = 0;       // Paid once however many steps a call has: mostly fetching weights.
  Index max_parts = 1;      // How many threads could share one step.
  double threaded_ns = 0;   // If set, a step's time on all the threads: a step net plans its own.
  bool is_divided = false;  // An annotation says how threads share it.
  bool is_sequential = false;   // See sched::OperatorSpec.
  bool reads_timestep = false;  // It uses Call::position.

  // If set, what it will do with a call of that many steps and threads.
  std::function<Sharing(Index steps, int threads)> sharing{};
  // If set, this is all that it does, and it can be fused with its like.
  std::optional<kernels::PlaneMap> map{};
  // Likewise, for its first input.
  std::optional<ConstantProduct> product{};
  // If set, it takes the kernel that computes this one's first input, which must be a `product`,
  // and gives one that does the work of both from that one's first input, if that is faster.
  std::function<std::optional<Kernel>(const Kernel&)> absorb{};
  // Bit i says that input i is a constant of which it has its own copy. It never reads that
  // operand, so the constant's memory can go back to the system.
  std::uint32_t packed_inputs = 0;
};

// Turns f(call, step) into a kernel's run.
template <class F>
[[nodiscard]] auto each_step(F f) {
  return [f = std::move(f)](const Call& call) {
    for (Index step = 0; step < call.steps; ++step) f(call, step);
  };
}

}  // namespace rondel::ops
