#include "model/weights.h"

#include <algorithm>
#include <set>

#include "base/function_ref.h"
#include "model/nodes.h"

namespace rondel::model {
namespace {

void find_weights(const ir::Graph& graph,
                  FunctionRef<void(const std::string&, const Tensor&)> found) {
  for (const ir::Value& value : graph.values) {
    if (value.constant) found(value.name, *value.constant);
  }
  for (const ir::Node& node : graph.nodes) {
    for (const auto& entry : call_of(node).attributes) {
      if (const auto* subgraph = std::get_if<ir::Subgraph>(&entry.second))
        find_weights(*subgraph->graph, found);
    }
  }
}

// Appends the weights to the graph's inputs. Those of a subgraph become values that it captures.
void lift_weights(ir::Graph& graph, const NamedTensors& weights) {
  for (ir::ValueId value = 0; value < std::ssize(graph.values); ++value) {
    ir::Value& entry = graph.values[value];
    if (!entry.constant || !weights.contains(entry.name)) continue;
    entry = {.name = entry.name};
    graph.inputs.push_back(value);
  }
  const auto is_subgraph = [](const auto& entry) {
    return std::holds_alternative<ir::Subgraph>(entry.second);
  };
  for (ir::Node& node : graph.nodes) {
    if (std::ranges::none_of(call_of(node).attributes, is_subgraph)) continue;
    for (auto& entry : edit_call(node).attributes) {
      auto* subgraph = std::get_if<ir::Subgraph>(&entry.second);
      if (subgraph == nullptr) continue;
      const auto inner = std::make_shared<ir::Graph>(*subgraph->graph);
      lift_weights(*inner, weights);
      for (const ir::ValueId lifted :
           std::span(inner->inputs).subspan(subgraph->graph->inputs.size())) {
        subgraph->captures.push_back(static_cast<int>(node.inputs.size()));
        node.inputs.push_back(graph.add_input({}));
        graph.values.back().name = inner->values[lifted].name;
      }
      subgraph->graph = inner;
    }
  }
}

}  // namespace

NamedTensors weights_of(const ir::Model& model) {
  NamedTensors weights;
  std::set<std::string> left_out{""};
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    const std::optional<Tensor>& tensor = model.defaults[i];
    if (!tensor) left_out.insert(model.inputs[i].name);
    weights.emplace(model.inputs[i].name, tensor.value_or(Tensor()));
  }
  find_weights(model.graph, [&](const std::string& name, const Tensor& tensor) {
    if (!weights.emplace(name, tensor).second) left_out.insert(name);
  });
  std::erase_if(weights, [&](const auto& entry) {
    return left_out.contains(entry.first) || kind_of(entry.second.dtype()) != 'f';
  });
  return weights;
}

void replace_weights(ir::Model& model, const NamedTensors& weights) {
  model.file_fingerprint.reset();
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    if (const auto found = weights.find(model.inputs[i].name); found != weights.end())
      model.defaults[i] = found->second;
  }
  rewrite_graphs(model.graph, [&](ir::Graph& graph) {
    for (ir::Value& value : graph.values) {
      if (!value.constant) continue;
      if (const auto found = weights.find(value.name); found != weights.end())
        value.constant = found->second;
    }
  });
}

void make_inputs(ir::Model& model, const NamedTensors& weights) {
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    if (weights.contains(model.inputs[i].name)) model.defaults[i].reset();
  }
  lift_weights(model.graph, weights);
  for (const ir::ValueId input : std::span(model.graph.inputs).subspan(model.inputs.size())) {
    const auto& [name, tensor] = *weights.find(model.graph.values[input].name);
    std::vector<Dimension> shape;
    for (const Index extent : tensor.shape()) shape.push_back({extent});
    model.inputs.push_back({name, tensor.dtype(), std::move(shape)});
    model.defaults.emplace_back();
  }
}

}  // namespace rondel::model
