#pragma once

#include <optional>
#include <vector>

#include "cuda/context.h"
#include "cuda/net_code.h"
#include "cuda/script.h"
#include "cuda/stream_plan.h"
#include "primitives/run_context.h"

namespace rondel::cuda {

inline constexpr int kMaxBlockSteps = 256;
// Of the arena's buffers. It is what cuBLAS's fastest kernels ask for.
inline constexpr Index kAlignmentBytes = 256;

// A step net on the device: a chain for each recurrence, in tasks of a block of steps.
//
// A graph's pointers are fixed, so all that the steps compute lives in rings, and a chain has a
// graph for each slot. Only the copies between rings and whole sequences are launched directly.
class DeviceLoop {
 public:
  // `ports` are the node's inputs and then its outputs. The rings start at `rings_at` in the arena.
  DeviceLoop(const ir::StepNet& net, const std::vector<Address>& ports, Index rings_at,
             const Setting& setting);

  // These put the initial states in their rings and take the final ones out. The caller runs them
  // on stream 0, before and after issue().
  [[nodiscard]] const Pass& prologue() const noexcept { return prologue_; }
  [[nodiscard]] const Pass& epilogue() const noexcept { return epilogue_; }

  void issue(Context& context, bool tf32, const ops::RunContext* run) const;

  [[nodiscard]] Index rings_end() const noexcept { return rings_end_; }
  [[nodiscard]] const DeviceNetReport& layout() const noexcept { return plan_->layout(); }
  [[nodiscard]] DeviceNetReport report() const;

 private:
  class Compiler;

  struct Segment {
    Script script;
    bool is_captured = false;
  };
  struct Chain {
    std::vector<std::string> nodes;
    std::vector<Segment> segments;
  };

  std::vector<Chain> chains_;
  std::optional<StreamPlan> plan_;
  Pass prologue_;
  Pass epilogue_;
  Index rings_end_;
};

}  // namespace rondel::cuda
