// How a step net's operators are grouped for the device.
#pragma once

#include <vector>

#include "sched/net_spec.h"
#include "sched/stages.h"

namespace rondel::cuda {

// A net's stages in a valid order, with the edges between them.
struct StageGraph {
  explicit StageGraph(const sched::NetSpec& net);

  std::vector<sched::Stage> stages;
  std::vector<std::vector<int>> parents;  // Each is an earlier stage.
};

// A chain for each recurrence, with the hoisted work that feeds it. What feeds no recurrence goes
// with the last chain that it reads. No edge leads to an earlier chain.
[[nodiscard]] std::vector<std::vector<sched::Stage>> find_layers(const sched::NetSpec& net);

}  // namespace rondel::cuda
