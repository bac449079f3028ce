// The times of one profiled run.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "base/function_ref.h"
#include "primitives/run_context.h"
#include "rondel/profile.h"
#include "sched/op_task.h"

namespace rondel::runtime {
class Program;
}

// Nets and operators are numbered as in the plan's report.
class rondel::ops::Recorder {
 public:
  enum class Mode : std::uint8_t {
    kTimeline,   // The tasks, on the session's threads.
    kTasks,      // The tasks, on one thread.
    kOperators,  // Each call of each operator, on one thread. That slows the smallest steps.
  };

  // Throws Error if the run would have more than kMostProfiledTasks tasks.
  Recorder(const runtime::Program& root, Mode mode);

  // -1 for a net inside a loop, which is not timed on its own.
  [[nodiscard]] int net_of(const runtime::Program& program) const noexcept;
  [[nodiscard]] bool allows_threads() const noexcept { return mode_ == Mode::kTimeline; }
  [[nodiscard]] bool times_each_call() const noexcept { return mode_ == Mode::kOperators; }

  // Both run `work` and time it, and may be called from any thread.
  void time_task(int net, const sched::OpTask& task, FunctionRef<void()> work);
  void time_operator(int net, const sched::OpTask& task, FunctionRef<void()> work);

  // With the nets that an operator runs. By net, then operator.
  std::vector<std::vector<OperatorTime>> operators;
  // They start from when the recorder was made.
  std::vector<TaskTime> tasks;

 private:
  void add_net(const runtime::Program& program, bool is_timed);
  void add_task(TaskTime task, FunctionRef<void()> work);
  [[nodiscard]] double now_ns() const noexcept;

  Mode mode_;
  std::map<const runtime::Program*, int> nets_;
  std::vector<std::vector<int>> chain_of_;  // By net, then operator.
  Index expected_tasks_ = 0;
  std::chrono::steady_clock::time_point origin_;
  std::mutex mutex_;
  std::vector<std::thread::id> threads_{std::this_thread::get_id()};
};
