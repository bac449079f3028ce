#pragma once

#include <vector>

#include "base/function_ref.h"
#include "ir/step_net.h"

namespace rondel::cuda {

// Divides a step net's node into nets that run one after another, of which each has either only
// supported nodes or only nodes that are unsupported or on a cycle with one. What passes between
// them becomes whole sequences, which are added to `outer`. Gives the node alone if that would
// leave it as it is, or if those sequences would be too large.
[[nodiscard]] std::vector<ir::Node> split_net(ir::Graph& outer, const ir::Node& node,
                                              FunctionRef<bool(const ir::Node&)> supports);

}  // namespace rondel::cuda
