#pragma once

#include "graph/graph.h"
#include "ops/primitive.h"
#include "runtime/strategy.h"

namespace rondel::runtime {

// The kernel for any node of a lowered graph: a primitive, a step net or a pair of branches.
[[nodiscard]] FlatOp compile_node(const graph::Graph& graph, const graph::Node& node,
                                  const ops::Target& target, const Preferences& preferences);

}  // namespace rondel::runtime
