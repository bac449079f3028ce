#pragma once

#include <vector>

#include "rondel/partition.h"
#include "sched/stages.h"

namespace rondel::sched {

struct ChainPolicy {
  Partition partition = Partition::kChains;
  // Under Partition::kChains, a chain of less than this a step joins its neighbour. If it is above
  // zero, hoisted work also joins the recurrence that it feeds, unless it is detached.
  double grain_ns = 0;
  bool detach_hoisted = false;
  bool one_chain = false;  // For a single thread. Only an asynchronous operator ends a chain.
};

// One task runs a chain's stages, in order, over one block of steps. Only its last operator can be
// asynchronous.
struct Chain {
  std::vector<Stage> stages;
  double cost_ns = 0;     // Of one step.
  bool in_order = false;  // It never runs two blocks at once.
};

// Partitions the stages. No edge within a block leads to an earlier chain.
[[nodiscard]] std::vector<Chain> make_chains(std::vector<Stage> stages, const NetSpec& net,
                                             const std::vector<RNNNetOperator>& operators,
                                             const ChainPolicy& policy);

}  // namespace rondel::sched
