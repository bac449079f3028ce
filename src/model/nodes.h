// Reading and rewriting the nodes of a graph that has not been lowered.
#pragma once

#include <functional>
#include <string>

#include "graph/operator_call.h"
#include "rondel/model.h"

namespace rondel::model {

[[nodiscard]] inline const graph::OperatorCall& call_of(const graph::Node& node) {
  return *node.as<graph::OperatorCall>();
}

// Gives the node a copy of its operation, since graphs share those, and returns it for changing.
graph::OperatorCall& edit_call(graph::Node& node);

[[nodiscard]] NodeInfo describe_node(const graph::Graph& graph, const graph::Node& node);

// Calls `rewrite` on the graph, and then on a copy of each subgraph at any depth.
void rewrite_graphs(graph::Graph& graph, const std::function<void(graph::Graph&)>& rewrite);

// Gives a node of `graph` that annotation. Throws Error, saying why, if it cannot apply. A key or
// length becomes one more input, so the graph may need sorting afterwards.
void annotate_node(const graph::Graph& graph, graph::Node& node, const Annotation& annotation);

}  // namespace rondel::model
