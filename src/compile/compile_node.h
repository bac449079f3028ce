#pragma once

#include "compile/strategy.h"
#include "ir/graph.h"
#include "primitives/primitive.h"

namespace rondel::runtime {

// The kernel for any node of a lowered graph: a primitive, a step net or a pair of branches.
[[nodiscard]] FlatOp compile_node(const ir::Graph& graph, const ir::Node& node,
                                  const ops::Target& target, const Preferences& preferences);

}  // namespace rondel::runtime
