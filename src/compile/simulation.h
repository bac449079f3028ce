// A plan's schedule, worked out from the times that its tasks took on one thread.
#pragma once

#include <vector>

#include "compile/program.h"
#include "compile/recorder.h"
#include "rondel/profile.h"

namespace rondel::runtime {

class Simulation {
 public:
  // The recorders are of a run in Mode::kOperators and one in Mode::kTasks.
  Simulation(const Program& root, const ops::Recorder& by_operator, const ops::Recorder& by_task);

  [[nodiscard]] double work_ns() const { return span_ns(root_, false); }
  [[nodiscard]] double critical_path_ns() const { return span_ns(root_, true); }

  // Runs the executor's own protocol on the plan's threads, with the cost model's times for handing
  // work between them. Caches and memory are taken to keep up. Returns when the run ends.
  double play(std::vector<TaskTime>& timeline) const { return play(root_, 0, 0, timeline); }

 private:
  struct NetTimes {
    std::vector<double> tasks_ns;      // By block, then chain. Empty if the net did not run.
    std::vector<double> operators_ns;  // In a net of one step.
    std::vector<CallShare> shares;     // By operator.
    // For each chain: what is left of a task's time when its kernels are divided, and what their
    // meetings add to a block.
    std::vector<double> divided;
    std::vector<double> meetings_ns;
  };

  void add_net(const Program& program);
  // The net that an operator ran, if that was timed.
  [[nodiscard]] const Program* net_run_by(const Program& program, int op) const;
  [[nodiscard]] double span_ns(const Program& program, bool in_parallel) const;
  [[nodiscard]] double least_task_ns(const Program& program, int chain, Index block,
                                     bool in_parallel) const;
  double play(const Program& program, double start_ns, int first_thread,
              std::vector<TaskTime>& timeline) const;
  double play_task(const Program& program, TaskTime task, std::vector<TaskTime>& timeline) const;

  const Program& root_;
  const ops::Recorder& by_operator_;
  std::vector<NetTimes> nets_;
};

}  // namespace rondel::runtime
