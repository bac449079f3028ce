#pragma once

#include <memory>
#include <vector>

#include "compile/flat_net.h"
#include "compile/memory_plan.h"
#include "compile/strategy.h"
#include "ir/step_net.h"
#include "sched/serial_executor.h"

namespace rondel::runtime {

// A step net's kernels and schedule, which serve lengths near those that they were made for.
struct ScheduledNet {
  std::shared_ptr<const ir::StepNet> net;
  FlatNet flat;
  Arrangement arrangement;
  Index max_steps = 0;
  bool is_reference = false;
  bool runs_backwards = false;
};

// Where a scheduled net's operands lie when they have these sizes.
struct Layout {
  // An operand is at its base + offset_bytes + slot · slot_bytes + a step's number · step_bytes.
  // In the arena a step is numbered within its block. In the caller's tensors it is numbered from
  // the run's first step or, where step_bytes is negative, from its last.
  struct Address {
    Buffer::Kind kind = Buffer::Kind::kTemporary;
    int port = 0;
    const std::byte* constant = nullptr;
    Extent extent;
  };

  Layout(const ScheduledNet& scheduled, Sizes planned);

  Sizes sizes;
  MemoryPlan memory;
  std::vector<Address> addresses;  // For each op in turn: its inputs, then its outputs.
  std::vector<int> first_address;  // For each op.
};

// A step net ready to run for one call's lengths. It is immutable, and all that a run changes is
// in the arena that the run is given. A step net inside it is a Program in turn.
class Program {
 public:
  // The ops that were compiled again for these lengths. They have only their kernels and nets.
  struct Replacements {
    std::vector<FlatOp> own;
    std::vector<const FlatOp*> all;  // One for each of the flat net's ops.
  };

  // `replacements` may be null.
  Program(std::shared_ptr<const ScheduledNet> scheduled, std::shared_ptr<const Layout> layout,
          std::shared_ptr<const Replacements> replacements, Index steps) noexcept
      : scheduled_(std::move(scheduled)),
        layout_(std::move(layout)),
        replacements_(std::move(replacements)),
        steps_(steps) {}

  // Runs the whole net on the operands that `call` has at `step`, which are the node's: whole
  // sequences, and initial and final states. The call's scratch, of arena_bytes(), is the arena.
  void run(const ops::Call& call, Index step = 0) const;

  [[nodiscard]] Index steps() const noexcept { return steps_; }
  [[nodiscard]] Index arena_bytes() const noexcept { return layout_->memory.arena_bytes; }
  [[nodiscard]] const Arrangement& arrangement() const noexcept { return scheduled_->arrangement; }
  // Its ops' kernels and nets may be for other lengths. compiled() has the right ones.
  [[nodiscard]] const FlatNet& flat() const noexcept { return scheduled_->flat; }
  [[nodiscard]] const FlatOp& compiled(std::size_t op) const noexcept {
    return replacements_ ? *replacements_->all[op] : scheduled_->flat.ops[op];
  }
  // The kernels that it has of its own, for its lengths, at any depth.
  [[nodiscard]] std::size_t own_kernels() const noexcept;
  [[nodiscard]] bool runs_backwards() const noexcept { return scheduled_->runs_backwards; }
  [[nodiscard]] const ir::StepNet& net() const noexcept { return *scheduled_->net; }

 private:
  class Runner;
  class TimedRunner;

  void execute(const Runner& runner, int threads, const sched::TaskObserver* observer) const;

  std::shared_ptr<const ScheduledNet> scheduled_;
  std::shared_ptr<const Layout> layout_;
  std::shared_ptr<const Replacements> replacements_;
  Index steps_;
};

}  // namespace rondel::runtime
