#pragma once

#include "rondel/options.h"
#include "runtime/flat_net.h"
#include "sched/schedule.h"

namespace rondel::runtime {

// How a step net is run.
struct Arrangement {
  sched::Schedule schedule;
  int seats = 1;           // The threads that take tasks from the executor.
  int kernel_threads = 1;  // The threads that each task's kernels may divide their outputs among.
  double estimate_ns = 0;  // For the whole run.
};

// Picks chains, block length and use of threads from the kernels' estimates. The block length has a
// bound that does not depend on `steps`, and so has the working memory.
[[nodiscard]] Arrangement arrange(const FlatNet& net, Index steps, int threads, Strategy strategy);

}  // namespace rondel::runtime
