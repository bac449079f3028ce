#include "passes/passes.h"

#include "base/weight_store.h"
#include "ir/operator_call.h"
#include "ir/step_net.h"

namespace rondel::passes {
namespace {

using ir::Flow;
using ir::Graph;
using ir::Node;

void prepare_subgraphs(Node& node, const Graph& outer, const ops::Target& target) {
  std::shared_ptr<ir::OperatorCall> changed;
  for (const auto& [name, attribute] : node.as<ir::OperatorCall>()->attributes) {
    const auto* subgraph = std::get_if<ir::Subgraph>(&attribute);
    if (subgraph == nullptr) continue;
    auto inner = std::make_shared<Graph>(*subgraph->graph);
    auto input = inner->inputs.end() - std::ssize(subgraph->captures);
    for (const int position : subgraph->captures)
      inner->values[*input++] = outer.values[node.inputs[position]];
    prepare(*inner, target);
    if (!changed) changed = std::make_shared<ir::OperatorCall>(*node.as<ir::OperatorCall>());
    changed->attributes[name] = ir::Subgraph{std::move(inner), subgraph->captures};
  }
  if (changed) node.operation = std::move(changed);
}

void optimise_graph(Graph& lowered, bool fuses);

// A sequence that nothing reads is not collected. That is what keeps the memory of a merged stack
// independent of T.
void optimise_step_net(Node& node, const ir::StepNet& old, const std::vector<bool>& used,
                       bool fuses) {
  auto net = std::make_shared<ir::StepNet>(old);
  net->body.outputs.clear();
  net->output_flows.clear();
  ir::Values outputs;
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (old.output_flows[i] != Flow::kState && !used[node.outputs[i]]) continue;
    net->add_output(old.body.outputs[i], old.output_flows[i]);
    outputs.push_back(node.outputs[i]);
  }
  optimise_graph(net->body, fuses);
  node.outputs = std::move(outputs);
  node.operation = std::move(net);
}

void optimise_graph(Graph& lowered, bool fuses) {
  lowered.prune();
  merge_step_nets(lowered);
  if (fuses) fuse_epilogues(lowered);
  lowered.prune();
  const std::vector<bool> used = used_values(lowered);
  for (Node& node : lowered.nodes) {
    if (const auto* net = node.as<ir::StepNet>()) {
      optimise_step_net(node, *net, used, fuses);
    } else if (const auto* old = node.as<ir::Branches>()) {
      auto branches = std::make_shared<ir::Branches>(*old);
      optimise_graph(branches->if_true, fuses);
      optimise_graph(branches->if_false, fuses);
      node.operation = std::move(branches);
    }
  }
}

}  // namespace

void prepare(Graph& imported, const ops::Target& target) {
  fold_constants(imported, target, is_dequantisation);
  fuse_quantised(imported, target);
  fold_batch_norm(imported);
  simplify_loops(imported);
  for (Node& node : imported.nodes) prepare_subgraphs(node, imported, target);
  imported.prune();
  // What the passes have computed need not be kept beside its packed form either.
  for (ir::Value& value : imported.values) {
    if (value.constant) WeightStore::adopt(*value.constant);
  }
}

void optimise(Graph& lowered) { optimise_graph(lowered, true); }
void optimise_loops(Graph& lowered) { optimise_graph(lowered, false); }

}  // namespace rondel::passes
