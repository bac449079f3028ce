#pragma once

#include <memory>
#include <vector>

#include "compile/flat_net.h"
#include "compile/memory_plan.h"
#include "compile/strategy.h"
#include "ir/step_net.h"
#include "rondel/options.h"
#include "sched/serial_executor.h"

namespace rondel::runtime {

// A step net ready to run: kernels, schedule and memory plan. It is immutable, and all that a run
// changes is in the arena that the run is given. A step net inside it is a Program in turn.
class Program {
 public:
  Program(std::shared_ptr<const ir::StepNet> net, const ops::Target& target,
          const Preferences& preferences);

  // Runs the whole net on the operands that `call` has at `step`, which are the node's: whole
  // sequences, and initial and final states. The call's scratch, of arena_bytes(), is the arena.
  void run(const ops::Call& call, Index step = 0) const;

  [[nodiscard]] Index arena_bytes() const noexcept { return memory_.arena_bytes; }
  [[nodiscard]] const Arrangement& arrangement() const noexcept { return arrangement_; }
  [[nodiscard]] const FlatNet& flat() const noexcept { return flat_; }
  [[nodiscard]] bool runs_backwards() const noexcept { return runs_backwards_; }
  [[nodiscard]] const ir::StepNet& net() const noexcept { return *net_; }

 private:
  class Runner;
  class TimedRunner;

  // An operand is at its base + offset_bytes + slot · slot_bytes + a step's number · step_bytes.
  // In the arena a step is numbered within its block, and in the caller's tensors within the run.
  struct Address {
    Buffer::Kind kind = Buffer::Kind::kTemporary;
    int port = 0;
    const std::byte* constant = nullptr;
    Extent extent;
  };

  [[nodiscard]] Address address_of(const Place& place) const;
  void execute(const Runner& runner, int threads, const sched::TaskObserver* observer) const;

  std::shared_ptr<const ir::StepNet> net_;
  FlatNet flat_;
  Arrangement arrangement_;
  MemoryPlan memory_;
  std::vector<std::vector<Address>> addresses_;  // For each op: its inputs, then its outputs.
  bool is_reference_;
  bool runs_backwards_;
};

}  // namespace rondel::runtime
