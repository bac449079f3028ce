#pragma once

#include <vector>

#include "cuda/instruction.h"
#include "ir/graph.h"

namespace rondel::cuda {

// Kernels index a step's operand with an int.
inline constexpr Index kMaxOperandBytes = Index{1} << 30;

// What a primitive does, with uses that name its ports. Empty for any node that the device cannot
// run: this is the one list of what it can. `lanes` is how the CPU's kernels interleave gates.
[[nodiscard]] std::vector<Instruction> translate(const ir::Graph& graph, const ir::Node& node,
                                                 Index lanes);

}  // namespace rondel::cuda
