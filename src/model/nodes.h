// Reading and rewriting the nodes of a graph that has not been lowered.
#pragma once

#include <functional>
#include <string>

#include "ir/operator_call.h"
#include "rondel/model.h"

namespace rondel::model {

[[nodiscard]] inline const ir::OperatorCall& call_of(const ir::Node& node) {
  return *node.as<ir::OperatorCall>();
}

// Gives the node a copy of its operation, since graphs share those, and returns it for changing.
ir::OperatorCall& edit_call(ir::Node& node);

[[nodiscard]] NodeInfo describe_node(const ir::Graph& graph, const ir::Node& node);

// Calls `rewrite` on the graph, and then on a copy of each subgraph at any depth.
void rewrite_graphs(ir::Graph& graph, const std::function<void(ir::Graph&)>& rewrite);

// Whether the operator has weights that an annotation can narrow.
[[nodiscard]] bool takes_precision(std::string_view type);

// Gives a node of `graph` that annotation. Throws Error, saying why, if it cannot apply. A key or
// length becomes one more input, so the graph may need sorting afterwards.
void annotate_node(const ir::Graph& graph, ir::Node& node, const Annotation& annotation);

}  // namespace rondel::model
