#pragma once

#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "rondel/dependency_graph.h"

namespace rondel {

struct TestGraph {
  DependencyGraph graph;
  std::vector<std::string> names;  // By tensor.
  std::vector<bool> supported;     // By operator.
};

// From text such as "x w > a; !a > y", where '!' marks an unsupported operator. Each write makes a
// new tensor, even under an old name.
[[nodiscard]] TestGraph parse_graph(std::string_view text);

// Each tensor has one producer at most, and the operators' ids are in no valid order.
[[nodiscard]] DependencyGraph random_graph(std::mt19937& rng);

// Whether `order` has every operator once, after all its predecessors.
[[nodiscard]] bool is_valid_order(const DependencyGraph& graph,
                                  const std::vector<OperatorId>& order);

}  // namespace rondel
