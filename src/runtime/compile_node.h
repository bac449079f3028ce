#pragma once

#include "graph/graph.h"
#include "ops/primitive.h"
#include "rondel/options.h"

namespace rondel::runtime {

// The kernel for any node of a lowered graph: a primitive, a step net or a pair of branches.
[[nodiscard]] ops::Kernel compile_node(const graph::Graph& graph, const graph::Node& node,
                                       const ops::Target& target, Strategy strategy);

}  // namespace rondel::runtime
