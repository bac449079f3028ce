#pragma once

#include <vector>

#include "cuda/instruction.h"
#include "graph/graph.h"

namespace rondel::cuda {

// Kernels index a step's operand with an int.
inline constexpr Index kMostOperandBytes = Index{1} << 30;

// What a primitive does, with uses that name its ports. Empty for any node that the device cannot
// run: this is the one list of what it can. `lanes` is how the CPU's kernels interleave gates.
[[nodiscard]] std::vector<Instruction> translate(const graph::Graph& graph, const graph::Node& node,
                                                 Index lanes);

}  // namespace rondel::cuda
