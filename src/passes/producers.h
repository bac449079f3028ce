#pragma once

#include <vector>

#include "ir/graph.h"

namespace rondel::passes {

// Finds the nodes that a pattern is made of. It reads the graph's edges once: a pass may then
// rewrite a node in place, as long as no value gains a reader that it still asks about.
class Producers {
 public:
  explicit Producers(const ir::Graph& graph)
      : graph_(graph), edges_(graph.dependencies()), returned_(graph.values.size(), false) {
    for (const ir::ValueId output : graph.outputs) returned_[output] = true;
  }

  // The node that writes `value`, if its operation is a T and one reader is all that sees `value`.
  template <class T>
  [[nodiscard]] const ir::Node* sole(ir::ValueId value) const {
    if (value == ir::kAbsent || returned_[value] || edges_.consumers(value).size() != 1 ||
        edges_.producers(value).empty()) {
      return nullptr;
    }
    const ir::Node& node = graph_.nodes[edges_.producers(value)[0]];
    return node.as<T>() != nullptr ? &node : nullptr;
  }

 private:
  const ir::Graph& graph_;
  DependencyGraph edges_;
  std::vector<bool> returned_;
};

}  // namespace rondel::passes
