#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "graph/graph.h"

namespace rondel::graph {

// A body or a branch. The values that it takes from enclosing graphs are its last inputs.
struct Subgraph {
  std::shared_ptr<const Graph> graph;
  std::vector<int> captures;  // For each of those, its position among the node's inputs.
};

using Attribute = std::variant<Index, float, std::string, Shape, std::vector<float>,
                               std::vector<std::string>, Tensor, Subgraph>;

// An operator of the ONNX standard with its attributes, not yet lowered.
struct OperatorCall final : Operation {
  std::string name;
  int opset = 0;
  int own_inputs = 0;  // The node's other inputs are its subgraphs' captures.
  std::map<std::string, Attribute, std::less<>> attributes;
};

}  // namespace rondel::graph
