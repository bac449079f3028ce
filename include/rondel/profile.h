// Where a run's time goes, from Session::profile() and Session::simulate().
#pragma once

#include <cstdint>
#include <vector>

#include "rondel/plan_report.h"

namespace rondel {

// One chain over one block of steps. A task that runs a net encloses that net's tasks.
struct TaskTime {
  int net = 0;  // Among the plan's nets.
  int chain = 0;
  int op = -1;     // In a net of one step, each operator of a task is listed too.
  int thread = 0;  // The caller is 0. Threads that only help with a task's kernels are not shown.
  std::int64_t first_step = 0;  // How many steps of the run came before.
  std::int64_t steps = 0;
  double start_ns = 0;
  double duration_ns = 0;
};

// On one thread, and without the nets that are timed on their own.
struct OperatorTime {
  int net = 0;
  int op = 0;
  std::int64_t calls = 0;
  double total_ns = 0;
};

// A net inside a loop is not looked into: its time is that of the operator that runs it.
struct Profile {
  PlanReport plan;
  std::vector<OperatorTime> operators;  // Those that ran.
  double work_ns = 0;                   // All the plan's tasks, on one thread.
  // The longest line of dependent tasks, each divided among the threads that the plan gives it. No
  // schedule of this plan can be shorter.
  double critical_path_ns = 0;

  // Before the plan can run: computing the shapes, branches and Loops that depend on the inputs'
  // values. It is not looked into, and counts as serial in the work, the path and the run.
  double probes_ns = 0;

  int threads = 1;
  bool is_simulated = false;  // What follows was computed from the tasks' times, and not observed.
  double run_ns = 0;
  std::vector<TaskTime> tasks;
};

// A run with more tasks cannot be profiled.
inline constexpr std::int64_t kMostProfiledTasks = 1 << 20;

}  // namespace rondel
