#include "model/weights.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <variant>

#include "base/function_ref.h"
#include "model/nodes.h"

namespace rondel::model {
namespace {

bool holds_floats(const Tensor& tensor) { return kind_of(tensor.dtype()) == 'f'; }

// Empty unless the node is a Constant of floats.
std::optional<Tensor> floats_in(const ir::Node& node) {
  const ir::OperatorCall& call = call_of(node);
  if (call.name != "Constant" || call.attributes.size() != 1 || node.outputs.size() != 1 ||
      node.outputs[0] == ir::kAbsent) {
    return std::nullopt;
  }
  const ir::Attribute& value = call.attributes.begin()->second;
  if (const auto* one = std::get_if<float>(&value)) return Tensor::copy_of<float>({}, {*one});
  if (const auto* list = std::get_if<std::vector<float>>(&value))
    return Tensor::copy_of({std::ssize(*list)}, *list);
  const auto* tensor = std::get_if<Tensor>(&value);
  return tensor != nullptr && holds_floats(*tensor) ? std::optional(*tensor) : std::nullopt;
}

void find_weights(const ir::Graph& graph,
                  FunctionRef<void(const std::string&, const Tensor&)> found) {
  for (const ir::Value& value : graph.values) {
    if (value.constant && holds_floats(*value.constant)) found(value.name, *value.constant);
  }
  for (const ir::Node& node : graph.nodes) {
    if (const std::optional<Tensor> tensor = floats_in(node))
      found(graph.values[node.outputs[0]].name, *tensor);
    for (const auto& entry : call_of(node).attributes) {
      if (const auto* subgraph = std::get_if<ir::Subgraph>(&entry.second))
        find_weights(*subgraph->graph, found);
    }
  }
}

// Puts the weights in place of the graph's own, as constant values even where they were nodes.
void put_weights(ir::Graph& graph, const NamedTensors& weights) {
  for (ir::Value& value : graph.values) {
    if (!value.constant || !holds_floats(*value.constant)) continue;
    if (const auto found = weights.find(value.name); found != weights.end())
      value.constant = found->second;
  }
  std::erase_if(graph.nodes, [&](const ir::Node& node) {
    if (!floats_in(node)) return false;
    ir::Value& value = graph.values[node.outputs[0]];
    const auto found = weights.find(value.name);
    if (found != weights.end()) value = {type_of(found->second), found->second, value.name};
    return found != weights.end();
  });
}

// Appends the weights to the graph's inputs. Those of a subgraph become values that it captures.
void lift_weights(ir::Graph& graph, const NamedTensors& weights) {
  put_weights(graph, weights);
  std::map<std::string, ir::ValueId> inputs;
  const auto input_named = [&](const std::string& name) {
    const auto [entry, is_new] = inputs.emplace(name, ir::kAbsent);
    if (is_new) {
      entry->second = graph.add_input();
      graph.values.back().name = entry->first;
    }
    return entry->second;
  };
  ir::Values renamed(graph.values.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  for (ir::ValueId& value : renamed) {
    const ir::Value& entry = graph.values[value];
    if (entry.constant && holds_floats(*entry.constant) && weights.contains(entry.name))
      value = input_named(std::exchange(graph.values[value], {}).name);
  }
  for (ir::ValueId& output : graph.outputs) output = renamed[output];

  const auto is_subgraph = [](const auto& entry) {
    return std::holds_alternative<ir::Subgraph>(entry.second);
  };
  for (ir::Node& node : graph.nodes) {
    node.rename_values([&](ir::ValueId value) { return renamed[value]; });
    if (std::ranges::none_of(call_of(node).attributes, is_subgraph)) continue;
    for (auto& entry : edit_call(node).attributes) {
      auto* subgraph = std::get_if<ir::Subgraph>(&entry.second);
      if (subgraph == nullptr) continue;
      const auto inner = std::make_shared<ir::Graph>(*subgraph->graph);
      lift_weights(*inner, weights);
      for (const ir::ValueId lifted :
           std::span(inner->inputs).subspan(subgraph->graph->inputs.size())) {
        subgraph->captures.push_back(static_cast<int>(node.inputs.size()));
        node.inputs.push_back(input_named(inner->values[lifted].name));
      }
      subgraph->graph = inner;
    }
  }
}

template <class Stored, class Number = Stored>
Finiteness finiteness_as(const Tensor& weight) {
  // Without an early exit, so that the loop is vectorised: a training loop asks at every update.
  int nan = 0;
  int infinite = 0;
  for (const Stored element : weight.values<Stored>()) {
    nan |= static_cast<int>(std::isnan(static_cast<Number>(element)));
    infinite |= static_cast<int>(std::isinf(static_cast<Number>(element)));
  }
  if (nan != 0) return Finiteness::kHasNan;
  return infinite != 0 ? Finiteness::kHasInfinity : Finiteness::kFinite;
}

}  // namespace

NamedTensors weights_of(const ir::Model& model) {
  NamedTensors weights;
  std::set<std::string> left_out{""};
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    const std::optional<Tensor>& tensor = model.defaults[i];
    if (!tensor || !holds_floats(*tensor)) left_out.insert(model.inputs[i].name);
    weights.emplace(model.inputs[i].name, tensor.value_or(Tensor()));
  }
  find_weights(model.graph, [&](const std::string& name, const Tensor& tensor) {
    const auto [entry, is_new] = weights.emplace(name, tensor);
    if (!is_new && (type_of(entry->second) != type_of(tensor) ||
                    !std::ranges::equal(entry->second.bytes(), tensor.bytes()))) {
      left_out.insert(name);
    }
  });
  std::erase_if(weights, [&](const auto& entry) { return left_out.contains(entry.first); });
  return weights;
}

void replace_weights(ir::Model& model, const NamedTensors& weights) {
  model.file_fingerprint.reset();
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    if (const auto found = weights.find(model.inputs[i].name); found != weights.end())
      model.defaults[i] = found->second;
  }
  rewrite_graphs(model.graph, [&](ir::Graph& graph) { put_weights(graph, weights); });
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

Finiteness finiteness_of(const Tensor& weight) {
  if (weight.dtype() == DType::kFloat16) return finiteness_as<Half, float>(weight);
  return weight.dtype() == DType::kFloat32 ? finiteness_as<float>(weight)
                                           : finiteness_as<double>(weight);
}

}  // namespace rondel::model
