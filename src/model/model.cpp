#include "rondel/model.h"

#include <algorithm>

#include "base/fail.h"
#include "graph/drawing.h"
#include "ir/model.h"
#include "model/nodes.h"
#include "model/precisions.h"
#include "onnx/load.h"
#include "onnx/ops/op_table.h"

namespace rondel {
namespace {

Model from_file_contents(ir::Model contents) {
  model::apply_stored_precisions(contents);
  return Model(std::move(contents));
}

NamedTensors named_constants(const ir::Graph& graph) {
  NamedTensors named;
  for (const ir::Value& value : graph.values) {
    if (value.constant) named.emplace(value.name, *value.constant);
  }
  return named;
}

std::vector<NodeInfo> describe_nodes(const ir::Graph& graph) {
  std::vector<NodeInfo> infos;
  infos.reserve(graph.nodes.size());
  for (const ir::Node& node : graph.nodes) {
    NodeInfo& info = infos.emplace_back(model::describe_node(graph, node));
    for (const auto& [name, attribute] : model::call_of(node).attributes) {
      if (const auto* inner = std::get_if<ir::Subgraph>(&attribute)) {
        info.subgraphs.push_back(
            {name, describe_nodes(*inner->graph), named_constants(*inner->graph)});
      }
    }
  }
  return infos;
}

}  // namespace

std::vector<OperatorInfo> operator_table() {
  std::vector<OperatorInfo> rows;
  for (const std::string_view name : ops::operator_names()) {
    const ops::OpDef& row = *ops::find_operator(name);
    rows.push_back({name, row.attributes, row.lacks});
  }
  return rows;
}

Model::Model(ir::Model contents)
    : contents_(std::make_shared<const ir::Model>(std::move(contents))) {}

Model Model::load(const std::filesystem::path& onnx_file) { return load(onnx_file, Limits{}); }
Model Model::load(std::span<const std::byte> onnx_bytes) { return load(onnx_bytes, Limits{}); }
Model Model::load(const std::filesystem::path& onnx_file, const Limits& limits) {
  return from_file_contents(onnx::load_file(onnx_file, limits));
}
Model Model::load(std::span<const std::byte> onnx_bytes, const Limits& limits) {
  return from_file_contents(onnx::load_bytes(onnx_bytes, limits));
}

std::vector<TensorInfo> Model::get_inputs() const { return contents_->required_inputs(); }
std::vector<TensorInfo> Model::get_outputs() const { return contents_->outputs; }
const ModelMetadata& Model::metadata() const noexcept { return contents_->metadata; }
std::vector<TensorInfo> Model::get_defaulted_inputs() const {
  std::vector<TensorInfo> inputs;
  for (std::size_t i = 0; i < contents_->inputs.size(); ++i) {
    if (contents_->defaults[i]) inputs.push_back(contents_->inputs[i]);
  }
  return inputs;
}

std::vector<NodeInfo> Model::nodes() const { return describe_nodes(contents_->graph); }
NamedTensors Model::constants() const { return named_constants(contents_->graph); }

std::vector<std::string> Model::missing_operators() const {
  const std::set<std::string> missing = ops::missing_operators(contents_->graph);
  return {missing.begin(), missing.end()};
}

void Model::annotate(std::string_view node_name, const Annotation& annotation) {
  ir::Model changed = *contents_;
  int matches = 0;
  model::rewrite_graphs(changed.graph, [&](ir::Graph& graph) {
    for (ir::Node& node : graph.nodes) {
      if (model::call_of(node).node_name != node_name) continue;
      model::annotate_node(graph, node, annotation);
      ++matches;
    }
    graph.sort();
  });
  if (matches != 1)
    fail(ErrorCode::kInvalidArgument, "expected one node named {}, got {}", quote(node_name),
         matches);
  model::store_precisions(changed.metadata, node_name, annotation);
  *this = Model(std::move(changed));
}

std::string Model::to_dot() const {
  const ir::Graph& graph = contents_->graph;
  const DependencyGraph edges = graph.dependencies();
  graph::Drawing drawing;
  for (const OperatorId op : edges.operators()) {
    const ir::Node& node = graph.nodes[op];
    const ir::OperatorCall& call = model::call_of(node);
    drawing.add_box(fmt::format("{} ({})", call.node_name, call.name), op,
                    node.annotation ? *node.annotation : Annotation{});
    const std::vector<OperatorId> sources = edges.predecessors(op);
    for (const OperatorId source : std::set(sources.begin(), sources.end()))
      drawing.arrows.push_back({source, op});
    if (ops::is_recurrent_layer(call.name) || call.attributes.contains("body"))
      drawing.arrows.push_back({op, op, true});
  }
  return drawing.to_dot();
}

}  // namespace rondel
