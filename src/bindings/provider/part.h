#pragma once

#include <string>
#include <vector>

#include "ort_api.h"
#include "rondel/session.h"

namespace rondel::provider {

// Producers come first.
using Nodes = std::vector<Ort::ConstNode>;

// Some nodes of one of ONNX Runtime's graphs, loaded by rondel as a model of their own. The model's
// inputs and outputs have the names that they have in that graph.
struct Part {
  Model model;
  Session session;
};

// What the node reads, with what its subgraphs capture. Inputs that are left out are skipped.
[[nodiscard]] std::vector<Ort::ConstValueInfo> values_read_by(const Ort::ConstNode& node);
[[nodiscard]] std::vector<Ort::ConstValueInfo> values_written_by(const Ort::ConstNode& node);

// The type of a tensor as ONNX Runtime inferred it. It is null for any other value.
[[nodiscard]] Ort::ConstTensorTypeAndShapeInfo tensor_type_of(const Ort::ConstValueInfo& value);

// Throws if rondel refuses the nodes. The result refers to nothing of the graph's.
[[nodiscard]] Part load_part(const Ort::ConstGraph& graph, const Nodes& nodes);

}  // namespace rondel::provider
