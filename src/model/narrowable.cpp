#include "model/narrowable.h"

#include <algorithm>
#include <array>
#include <map>

#include "kernels/narrow.h"
#include "model/nodes.h"
#include "onnx/ops/op_table.h"

namespace rondel::model {
namespace {

// The slightest error can change what these choose, so no sample bounds it.
constexpr std::array<std::string_view, 4> kChoosingOperators{"ArgMax", "ArgMin", "Hardmax", "TopK"};

template <class Visit>
void for_each_subgraph(const ir::Node& node, const Visit& visit) {
  for (const auto& entry : call_of(node).attributes) {
    if (const auto* subgraph = std::get_if<ir::Subgraph>(&entry.second)) visit(*subgraph->graph);
  }
}

bool makes_a_choice(const ir::Node& node) {
  bool found = std::ranges::count(kChoosingOperators, call_of(node).name) > 0;
  for_each_subgraph(node, [&](const ir::Graph& inner) {
    found = found || std::ranges::any_of(inner.nodes, makes_a_choice);
  });
  return found;
}

// For each node of the outermost graph, whether it reaches a choice or an output of integers.
std::vector<bool> nodes_before_choices(const ir::Model& model) {
  const ir::Graph& graph = model.graph;
  std::vector<bool> values(graph.values.size(), false);
  std::vector<bool> nodes(graph.nodes.size(), false);
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    const TensorInfo& output = model.outputs[i];
    if (kind_of(output.dtype == DType::kSequence ? output.item_dtype : output.dtype) != 'f')
      values[graph.outputs[i]] = true;
  }
  for (std::size_t i = nodes.size(); i-- > 0;) {
    const ir::Node& node = graph.nodes[i];
    const auto is_marked = [&](ir::ValueId value) { return value != ir::kAbsent && values[value]; };
    nodes[i] = makes_a_choice(node) || std::ranges::any_of(node.outputs, is_marked);
    if (!nodes[i] || call_of(node).name == "Shape" || call_of(node).name == "Size") continue;
    for (const ir::ValueId input : node.inputs) {
      if (input != ir::kAbsent) values[input] = true;
    }
  }
  return nodes;
}

class MatrixFinder {
 public:
  void add(const ir::Graph& graph, const ir::Node& node, bool is_before_a_choice) {
    const ir::OperatorCall& call = call_of(node);
    ++names_[call.node_name];
    for_each_subgraph(node, [&](const ir::Graph& inner) {
      for (const ir::Node& own : inner.nodes) add(inner, own, is_before_a_choice);
    });
    if (call.lowering || !takes_precision(call.name)) return;
    const bool is_layer = ops::is_recurrent_layer(call.name);
    for (int input = 1; input < std::min(call.own_inputs, is_layer ? 3 : 2); ++input) {
      const Tensor* weights = graph.constant(node.inputs[input]);
      if (weights == nullptr || weights->dtype() != DType::kFloat32 ||
          product(weights->shape()) < kernels::kMinNarrowWeights) {
        continue;
      }
      matrices_.push_back({.node = call.node_name,
                           .is_recurrent = input == 2,
                           .weights = product(weights->shape()),
                           .reason = is_before_a_choice ? "it leads to a discrete choice" : ""});
    }
  }

  std::vector<CalibratedMatrix> matrices() && {
    for (CalibratedMatrix& matrix : matrices_) {
      if (names_[matrix.node] > 1) matrix.reason = "another node has its name";
    }
    return std::move(matrices_);
  }

 private:
  std::map<std::string, int> names_;
  std::vector<CalibratedMatrix> matrices_;
};

}  // namespace

std::vector<CalibratedMatrix> find_matrices(const ir::Model& prepared) {
  const std::vector<bool> before_choices = nodes_before_choices(prepared);
  MatrixFinder finder;
  for (std::size_t i = 0; i < before_choices.size(); ++i)
    finder.add(prepared.graph, prepared.graph.nodes[i], before_choices[i]);
  return std::move(finder).matrices();
}

}  // namespace rondel::model
