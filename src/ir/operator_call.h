#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "base/fail.h"
#include "ir/graph.h"

namespace rondel::ir {

// A body or a branch. The values that it takes from enclosing graphs are its last inputs.
struct Subgraph {
  std::shared_ptr<const Graph> graph;
  std::vector<int> captures;  // For each of those, its position among the node's inputs.
};

using Attribute = std::variant<Index, float, std::string, Shape, std::vector<float>,
                               std::vector<std::string>, Tensor, Subgraph>;

// An operator with its attributes, not yet lowered.
struct OperatorCall final : Operation {
  std::string name;  // With its domain in front, unless that is ONNX's own.
  std::string node_name;
  int opset = 0;
  bool is_hand_built = false;  // So an unknown attribute is a slip, not another opset's.
  int own_inputs = 0;          // The node's other inputs are its subgraphs' captures.
  bool has_selector = false;   // And, last, its annotation's key or length.
  std::map<std::string, Attribute, std::less<>> attributes;
  std::shared_ptr<const Operation> lowering;  // An ops::Lowering, for one that is not in the table.

  [[nodiscard]] std::string label() const {
    const std::string type = quote(name);
    return fmt::format("node {} ({})", quote(node_name), type.substr(1, type.size() - 2));
  }
};

}  // namespace rondel::ir
