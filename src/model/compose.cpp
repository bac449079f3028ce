#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "base/fail.h"
#include "ir/model.h"
#include "model/nodes.h"
#include "model/weights.h"
#include "rondel/model.h"

namespace rondel {
namespace {

using ir::ValueId;

void check_connection(const TensorInfo& output, const TensorInfo& input) {
  if (!ir::could_feed(output, input)) {
    fail(ErrorCode::kInvalidArgument, "input {}: expected {}, but output {} is {}",
         quote(input.name), describe_type(input), quote(output.name), describe_type(output));
  }
}

void add_prefix(ir::Graph& graph, std::string_view prefix) {
  for (ir::Value& value : graph.values) value.name.insert(0, prefix);
  for (ir::Node& node : graph.nodes) {
    ir::OperatorCall& call = model::edit_call(node);
    call.node_name.insert(0, prefix);
    node.label = call.label();
    if (!call.has_selector) continue;
    const auto renamed = std::make_shared<Annotation>(*node.annotation);
    (renamed->key.empty() ? renamed->length : renamed->key).insert(0, prefix);
    node.annotation = renamed;
  }
}

// Weights go by name at any depth, and two models may well use the same names in their bodies.
void rename_inner_weights(ir::Model& tail, std::unordered_set<std::string>& taken) {
  const NamedTensors weights = model::weights_of(tail);
  std::map<std::string, std::string> new_names;
  model::rewrite_graphs(tail.graph, [&](ir::Graph& graph) {
    if (&graph == &tail.graph) return;
    const std::set<ValueId> inputs(graph.inputs.begin(), graph.inputs.end());
    for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
      std::string& name = graph.values[value].name;
      if (inputs.contains(value) || !weights.contains(name)) continue;
      const auto [entry, is_new] = new_names.emplace(name, name);
      while (is_new && !taken.insert(entry->second).second) entry->second += '\'';
      name = entry->second;
    }
  });
}

void add_port(std::vector<TensorInfo>& ports, TensorInfo port, std::string_view prefix,
              const char* role) {
  port.name.insert(0, prefix);
  if (std::ranges::count(ports, port.name, &TensorInfo::name) > 0) {
    fail(ErrorCode::kInvalidArgument, "both models have an {} {}, so give the second a prefix",
         role, quote(port.name));
  }
  ports.push_back(std::move(port));
}

}  // namespace

Model compose(const Model& first, const Model& second,
              const std::map<std::string, std::string>& connections, std::string_view prefix) {
  ir::Model whole = first.contents();
  whole.file_fingerprint.reset();
  whole.file_outline.reset();
  whole.metadata = {};
  ir::Model tail = second.contents();
  if (!prefix.empty())
    model::rewrite_graphs(tail.graph, [&](ir::Graph& graph) { add_prefix(graph, prefix); });
  std::unordered_set<std::string> names;
  for (const ir::Value& value : whole.graph.values) names.insert(value.name);
  for (const auto& weight : model::weights_of(whole)) names.insert(weight.first);
  rename_inner_weights(tail, names);

  // The first model's values are the merge points. A connected input asks for the same one as its
  // output did, and so becomes the same tensor.
  DependencyGraph merged;
  for (ValueId value = 0; value < std::ssize(whole.graph.values); ++value) merged.add_tensor(value);
  ir::Values renamed(tail.graph.values.size(), ir::kAbsent);
  std::vector<bool> is_connected(whole.outputs.size(), false);
  for (const auto& [input_name, output_name] : connections) {
    const int input = ir::index_of(tail.inputs, input_name, "input");
    const int output = ir::index_of(whole.outputs, output_name, "output");
    check_connection(whole.outputs[output], tail.inputs[input]);
    renamed[tail.graph.inputs[input]] = merged.add_tensor(whole.graph.outputs[output]);
    is_connected[output] = true;
  }
  for (std::size_t value = 0; value < renamed.size(); ++value) {
    if (renamed[value] != ir::kAbsent) continue;
    renamed[value] = merged.add_tensor();
    std::string& name = whole.graph.values.emplace_back(tail.graph.values[value]).name;
    while (!names.insert(name).second) name += '\'';  // Back ends and annotations go by name.
  }

  for (const ir::Node& node : tail.graph.nodes) {
    whole.graph.nodes.emplace_back(node).rename_values(
        [&](ValueId value) { return renamed[value]; });
  }
  for (std::size_t i = 0; i < tail.inputs.size(); ++i) {
    if (connections.contains(tail.inputs[i].name)) continue;
    add_port(whole.inputs, tail.inputs[i], prefix, "input");
    whole.defaults.push_back(tail.defaults[i]);
    whole.graph.inputs.push_back(renamed[tail.graph.inputs[i]]);
  }
  whole.outputs.clear();
  whole.graph.outputs.clear();
  for (std::size_t i = 0; i < tail.outputs.size(); ++i) {
    add_port(whole.outputs, tail.outputs[i], prefix, "output");
    whole.graph.outputs.push_back(renamed[tail.graph.outputs[i]]);
  }
  for (std::size_t i = 0; i < is_connected.size(); ++i) {
    if (is_connected[i]) continue;
    add_port(whole.outputs, first.contents().outputs[i], "", "output");
    whole.graph.outputs.push_back(first.contents().graph.outputs[i]);
  }
  return Model(std::move(whole));
}

}  // namespace rondel
