#include "sched/serial_executor.h"

#include <algorithm>

#include "base/fail.h"

namespace rondel::sched {
namespace {

[[noreturn]] void blame(const Run& run, const OpTask& task) {
  std::string where = run.schedule.net().operators[task.op].name;
  const Index last = task.timestep + Index{task.count - 1} * static_cast<int>(task.direction);
  if (task.count > 1) {
    where += fmt::format(" at timesteps {} to {}", task.timestep, last);
  } else if (task.total_steps > 1) {
    where += fmt::format(" at timestep {}", task.timestep);
  }
  throw current_error(where);
}

void throw_if_failed(const Run& run, OpTask task, int op, const std::exception_ptr& error) {
  task.op = op;
  try {
    if (error) std::rethrow_exception(error);
  } catch (...) {
    blame(run, task);
  }
}

bool is_async(const Run& run, int op) {
  return run.schedule.has_async() && run.schedule.net().operators[op].is_async;
}

void run_operator(const Run& run, OpTask& task, int op) {
  task.op = op;
  try {
    run.runner.run(task);
  } catch (...) {
    blame(run, task);
  }
}

void start_operator(const Run& run, const OpTask& chain_task, int op, Completions& completions) {
  OpTask task = chain_task;
  task.op = op;
  try {
    completions.start(chain_task, [&](const Completion& done) { run.runner.start(task, done); });
  } catch (...) {
    blame(run, task);  // The run still waits for any copy of `done` that the operator has kept.
  }
}

void run_async_operator(const Run& run, const OpTask& task, int op) {
  Completions completions;
  start_operator(run, task, op, completions);
  completions.wait_for_all();
  throw_if_failed(run, task, op, completions.take()->error);
}

void run_stepwise(const Run& run, const OpTask& block, const std::vector<int>& ops) {
  OpTask step = block;
  for (step.count = 1; step.lead < block.count; ++step.lead) {
    for (const int op : ops) run_operator(run, step, op);
    step.timestep += static_cast<int>(step.direction);
  }
}

// Changes `block`, which saves a copy.
bool run_stages(const Run& run, OpTask& block, Completions* completions) {
  const int chain = block.op;
  for (const Stage& stage : run.schedule.chains()[chain].stages) {
    for (const int link : stage.links) run_operator(run, block, link);
    if (stage.stepwise) {
      run_stepwise(run, block, stage.ops);
      continue;
    }
    for (const int op : stage.ops) {
      if (!is_async(run, op)) {
        run_operator(run, block, op);
        continue;
      }
      block.op = chain;
      if (completions == nullptr) {
        run_async_operator(run, block, op);
      } else {
        start_operator(run, block, op, *completions);
        return false;
      }
    }
  }
  return true;
}

template <class Visitor>
void for_each_block(const Run& run, const Visitor& visit) {
  const Index blocks = run.blocks();
  int slot = 0;
  for (Index block = 0; block < blocks; ++block) {
    visit(run.task_for(0, block, slot));
    if (++slot == run.schedule.ring_slots()) slot = 0;
  }
}

}  // namespace

Index Run::blocks() const {
  if (steps < 0) fail(ErrorCode::kInvalidArgument, "expected 0 or more timesteps, got {}", steps);
  return ceil_div(steps, schedule.block_steps());
}

bool Run::run_chain(OpTask task, Completions* completions) const {
  if (observer == nullptr) return run_stages(*this, task, completions);
  bool finished = false;
  observer->observe(OpTask(task), [&] { finished = run_stages(*this, task, completions); });
  return finished;
}

void Run::check(const Completions::Report& report) const {
  throw_if_failed(*this, report.task, schedule.chains()[report.task.op].stages.back().ops.back(),
                  report.error);
}

void run_serial(const Run& run) {
  for_each_block(run, [&](const OpTask& block) {
    OpTask step = block;
    for (step.count = 1; step.lead < block.count; ++step.lead) {
      for (int op = 0; op < std::ssize(run.schedule.operators()); ++op) {
        is_async(run, op) ? run_async_operator(run, step, op) : run_operator(run, step, op);
      }
      step.timestep += static_cast<int>(step.direction);
    }
  });
}

void run_blocks(const Run& run) {
  for_each_block(run, [&](OpTask task) {
    for (; task.op < std::ssize(run.schedule.chains()); ++task.op) run.run_chain(task);
  });
}

}  // namespace rondel::sched
