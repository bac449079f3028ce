#pragma once

#include <string>

#include "base/function_ref.h"
#include "compile/flat_net.h"
#include "rondel/options.h"
#include "sched/schedule.h"

namespace rondel::runtime {

class Accelerator;

// What the session's options ask of every net.
struct Preferences {
  Strategy strategy = Strategy::kAuto;
  Partition partition = Partition::kChains;
  std::shared_ptr<const Accelerator> accelerator{};  // Null on the CPU.
};

// How a step net is run.
struct Arrangement {
  sched::Schedule schedule;
  int seats = 1;           // The threads that take tasks from the executor.
  int kernel_threads = 1;  // The threads that each task's kernels may divide their outputs among.
  double estimate_ns = 0;  // For the whole run.
  double one_thread_ns = 0;
  std::string reason{};  // For people: what was chosen, and why.

  // Whether tasks overlap, so that the threaded executor must order them.
  [[nodiscard]] bool uses_executor() const noexcept { return seats > 1 || schedule.has_async(); }
};

// How the threads share each call of one operator, and what their meeting costs a call.
struct CallShare {
  ops::Sharing sharing;
  double meeting_ns = 0;
};

// Calls visit(op, share) for each operator but the links, numbered as in the schedule.
void for_each_call(const FlatNet& flat, const Arrangement& arrangement,
                   FunctionRef<void(int, const CallShare&)> visit);

// Picks chains, block length and use of threads from the kernels' estimates. The block length has a
// bound that does not depend on the net's steps, and so has the working memory.
[[nodiscard]] Arrangement arrange(const FlatNet& flat, const ir::StepNet& net, Index steps,
                                  int threads, const Preferences& preferences);

}  // namespace rondel::runtime
