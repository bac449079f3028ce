// Running a schedule on the calling thread.
#pragma once

#include <algorithm>

#include "sched/completions.h"
#include "sched/op_task.h"
#include "sched/schedule.h"

namespace rondel::sched {

// Sees each task of a run, on the thread that runs it.
class TaskObserver {
 public:
  // Must call `work` once.
  virtual void observe(const OpTask& task, FunctionRef<void()> work) const = 0;

 protected:
  ~TaskObserver() = default;
};

// A run over T steps. An operator's exception comes out as an Error naming it and its timestep.
struct Run {
  const Schedule& schedule;
  const OperatorRunner& runner;
  Index steps = 0;
  Direction direction = Direction::kForward;
  const TaskObserver* observer = nullptr;  // Not for run_serial(), which has no tasks.

  // Throws Error if `steps` is negative.
  [[nodiscard]] Index blocks() const;
  [[nodiscard]] OpTask task_for(int chain, Index block, int slot, int stream = 0) const noexcept {
    const Index position = block * schedule.block_steps();
    const Index count = std::min<Index>(schedule.block_steps(), steps - position);
    return {.timestep = direction == Direction::kForward ? position : steps - 1 - position,
            .total_steps = steps,
            .op = chain,
            .count = static_cast<std::int16_t>(count),
            .slot = static_cast<std::int16_t>(slot),
            .stream = static_cast<std::int16_t>(stream),
            .direction = direction};
  }
  // False if the chain's last operator has only been started, and will report to `completions`.
  // Without those, this waits for it.
  bool run_chain(OpTask task, Completions* completions = nullptr) const;
  // Throws if an asynchronous chain failed.
  void check(const Completions::Report& report) const;
};

// The reference: one step after another, each in list order. It uses no edge and no chain.
void run_serial(const Run& run);

// One block after another, each chain in turn.
void run_blocks(const Run& run);

}  // namespace rondel::sched
