#include "model/backend_cut.h"

#include <unordered_map>

#include "ir/model.h"
#include "model/nodes.h"
#include "onnx/ops/custom.h"
#include "onnx/ops/op_table.h"
#include "rondel/cutting.h"

namespace rondel::model {
namespace {

using ir::Graph;
using ir::Node;
using ir::ValueId;

Graph extract(const Graph& whole, const CutGroup& group) {
  Graph part;
  std::unordered_map<ValueId, ValueId> renamed;
  const auto rename = [&](ValueId value) {
    const auto [entry, added] = renamed.emplace(value, part.values.size());
    if (added) part.values.push_back(whole.values[value]);
    return entry->second;
  };
  for (const ValueId input : group.inputs) part.inputs.push_back(rename(input));
  for (const OperatorId op : group.operators) {
    Node& node = part.nodes.emplace_back(whole.nodes[op]);
    node.rename_values(rename);
    // The device has done its job, and would stop a back end from running the part in a session.
    if (node.annotation) {
      const auto kept = std::make_shared<Annotation>(*node.annotation);
      kept->device.clear();
      node.annotation = kept;
    }
  }
  for (const ValueId output : group.outputs) part.outputs.push_back(rename(output));
  return part;
}

TensorInfo declare(const std::string& name, const TensorType& type) {
  TensorInfo info{name, type.dtype, std::vector<Dimension>{}};
  for (const Index extent : type.shape) info.shape->push_back({extent});
  return info;
}

// Empty if rondel cannot tell, as when the part has an operator that only the back end knows.
std::vector<TensorType> infer_outputs(Graph part, const OperatorSite& site,
                                      const ops::Target& target) {
  for (Node& node : part.nodes) node.annotation = nullptr;  // Sharding is the back end's to check.
  ops::Builder b(target);
  ir::Values arguments;
  for (std::size_t i = 0; i < site.inputs.size(); ++i) {
    arguments.push_back(site.constants[i] ? b.constant(*site.constants[i])
                                          : b.graph().add_input(site.inputs[i]));
  }
  std::vector<TensorType> types;
  try {
    for (const ValueId output : ops::lower_graph(b, part, arguments))
      types.push_back(b.type(output));
  } catch (const Error&) {
    return {};
  }
  return types;
}

ir::Values lower_part(ops::OpContext& op, const Graph& part, const Backend& backend) {
  const OperatorSite site = ops::describe_site(op);
  const std::vector<TensorType>& inputs = site.inputs;
  const std::vector<TensorType> outputs = infer_outputs(part, site, op.b.target());
  ir::Model typed{part, {}, std::vector<std::optional<Tensor>>(inputs.size()), {}};
  for (std::size_t i = 0; i < inputs.size(); ++i)
    typed.inputs.push_back(declare(part.values[part.inputs[i]].name, inputs[i]));
  for (std::size_t i = 0; i < part.outputs.size(); ++i) {
    const std::string& name = part.values[part.outputs[i]].name;
    typed.outputs.push_back(outputs.empty() ? TensorInfo{name} : declare(name, outputs[i]));
  }
  CustomKernel kernel = backend.convert(rondel::Model(std::move(typed)));
  if (kernel.outputs.empty()) kernel.outputs = outputs;
  return ops::emit_custom(op, std::move(kernel));
}

bool takes(const Graph& graph, const Node& node, const std::string& name, const Backend& backend,
           bool is_default) {
  const NodeInfo info = describe_node(graph, node);
  if (info.annotation.device != name) {
    return is_default && info.annotation.device.empty() &&
           info.annotation.scheme == Scheme::kNone && backend.supports(info);
  }
  if (backend.supports(info)) return true;
  fail(ErrorCode::kUnsupported,
       "{}: the annotation cannot apply: back end {} does not support this node", node.label,
       quote(name));
}

}  // namespace

void cut_for_backend(Graph& graph, const std::string& name,
                     const std::shared_ptr<const Backend>& backend, bool is_default) {
  const DependencyGraph dependencies = graph.dependencies();
  const auto is_unused = [&](ValueId value) {
    return dependencies.is_sink(value) && std::ranges::count(graph.outputs, value) == 0;
  };
  const Cut cut = cut_graph(
      dependencies, graph.outputs,
      [&](OperatorId op) { return takes(graph, graph.nodes[op], name, *backend, is_default); },
      [&](CutGroup& group) {
        std::erase_if(group.inputs,
                      [&](ValueId input) { return graph.constant(input) != nullptr; });
        if (!backend->gives_unused_outputs() && !std::ranges::all_of(group.outputs, is_unused))
          std::erase_if(group.outputs, is_unused);
      });
  const auto on_backend = std::make_shared<const Annotation>(Annotation{.device = name});
  std::vector<Node> nodes;
  for (const CutOperator& op : cut.operators) {
    if (!op.is_group) {
      nodes.push_back(graph.nodes[op.index]);
      continue;
    }
    const CutGroup& group = cut.groups[op.index];
    const auto call = std::make_shared<ir::OperatorCall>();
    call->name = "Part";
    call->node_name = fmt::format("{}_{}", name, op.index);
    call->own_inputs = static_cast<int>(group.inputs.size());
    call->lowering = std::make_shared<ops::Lowering>(
        [part = extract(graph, group), backend](ops::OpContext& site) {
          return lower_part(site, part, *backend);
        });
    nodes.push_back({call->label(), call, group.inputs, group.outputs, on_backend});
  }
  graph.nodes = std::move(nodes);
}

}  // namespace rondel::model
