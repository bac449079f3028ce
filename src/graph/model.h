#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"
#include "rondel/tensor_info.h"

namespace rondel::graph {

// A graph with the names and types that its file declares.
struct Model {
  Graph graph;
  std::vector<TensorInfo> inputs;
  // For each input, the initializer of the same name, which stands in when it is not fed.
  std::vector<std::optional<Tensor>> defaults;
  std::vector<TensorInfo> outputs;
};

}  // namespace rondel::graph
