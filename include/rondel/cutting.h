// Cutting a graph between a back end and everything else. Sessions do this for a Backend.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "rondel/dependency_graph.h"

namespace rondel {

// Supported operators that become one. No path leaves a group and comes back to it.
struct CutGroup {
  std::vector<OperatorId> operators;  // In a valid order.
  // In ascending order. The outputs are those read outside, wanted as results, or read by nobody.
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
};

// An operator of the graph after cutting: a group, or an operator that stayed.
struct CutOperator {
  bool is_group = false;
  int index = 0;  // Into Cut::groups, or the operator's old id.
};

struct Cut {
  std::vector<CutGroup> groups;
  // Tensors keep their ids, apart from those that the cut left unconnected, which are gone.
  // Operators are numbered afresh, in a valid order that stays close to the old one.
  DependencyGraph graph;
  std::vector<CutOperator> operators;  // For each of the new graph's.
};

// Takes every unsupported operator that is ready, then every supported one as a group, and so on in
// turn. `convert` sees each group, and may drop boundary tensors from it, such as weights that it
// has absorbed; Error is thrown if it adds one or drops an output that is needed. Linear in time.
[[nodiscard]] Cut cut_graph(const DependencyGraph& graph, std::span<const TensorId> results,
                            const std::function<bool(OperatorId)>& supports,
                            const std::function<void(CutGroup&)>& convert);

}  // namespace rondel
