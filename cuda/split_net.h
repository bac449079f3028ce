#pragma once

#include <vector>

#include "base/function_ref.h"
#include "graph/step_net.h"

namespace rondel::cuda {

// Divides a step net's node into nets that run one after another, of which each has either only
// supported nodes or only nodes that are unsupported or on a cycle with one. What passes between
// them becomes whole sequences, which are added to `outer`. Gives the node alone if that would
// leave it as it is, or if those sequences would be too large.
[[nodiscard]] std::vector<graph::Node> split_net(graph::Graph& outer, const graph::Node& node,
                                                 FunctionRef<bool(const graph::Node&)> supports);

}  // namespace rondel::cuda
