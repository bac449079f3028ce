#include "model/nodes.h"

#include <algorithm>
#include <array>

#include "kernels/narrow.h"
#include "onnx/ops/custom.h"
#include "onnx/ops/op_table.h"
#include "sched/pool.h"

namespace rondel::model {
namespace {

// Empty if there is none.
std::string objection_to(const Annotation& annotation, const std::string& type) {
  const Scheme scheme = annotation.scheme;
  const bool is_recurrent = ops::is_recurrent_layer(type);
  if (annotation.count < 0 || annotation.count > sched::kMaxThreads) {
    return fmt::format("expected a count from 0 to {}, got {}", sched::kMaxThreads,
                       annotation.count);
  }
  for (const std::string& name : {annotation.precision, annotation.recurrent_precision}) {
    if (name.empty()) continue;
    if (!kernels::precision_named(name))
      return fmt::format("expected a precision of {}, got {}", quote_all(kernels::kPrecisionNames),
                         quote(name));
    if (!takes_precision(type))
      return "a precision applies to products, convolutions and recurrent layers";
  }
  if (!annotation.recurrent_precision.empty() && !is_recurrent)
    return "it has no recurrent weights";
  if (scheme == Scheme::kShard && annotation.key.empty()) return "shard needs a key";
  if (scheme != Scheme::kShard && !annotation.key.empty()) return "only shard takes a key";
  if (scheme != Scheme::kSplitByLength && !annotation.length.empty())
    return "only split_by_length takes a length";
  if (scheme == Scheme::kNone)
    return annotation.count != 0 || annotation.axis ? "a count or an axis needs a scheme" : "";
  if (scheme == Scheme::kShard && annotation.device_type() == DeviceType::kBackend) return "";
  if (annotation.device_type() != DeviceType::kCpu) return "schemes divide work on the CPU only";
  if (!is_recurrent && type != "MatMul" && type != "Gemm")
    return "schemes apply to MatMul, Gemm, RNN, GRU and LSTM";
  if (is_recurrent && scheme == Scheme::kSplitByLength)
    return "it carries state from step to step, so time cannot be divided";
  if (annotation.axis && (is_recurrent || scheme == Scheme::kShardByNumber))
    return "the axis to divide is fixed here";
  return "";
}

}  // namespace

ir::OperatorCall& edit_call(ir::Node& node) {
  const auto copy = std::make_shared<ir::OperatorCall>(call_of(node));
  node.operation = copy;
  return *copy;
}

NodeInfo describe_node(const ir::Graph& graph, const ir::Node& node) {
  const ir::OperatorCall& call = call_of(node);
  NodeInfo info{call.node_name,
                call.name,
                call.opset,
                {},
                {},
                ops::public_attributes(call),
                node.annotation ? *node.annotation : Annotation{}};
  const auto name_of = [&](ir::ValueId value) {
    return value == ir::kAbsent ? "" : graph.values[value].name;
  };
  for (int i = 0; i < call.own_inputs; ++i) info.inputs.push_back(name_of(node.inputs[i]));
  for (const ir::ValueId output : node.outputs) info.outputs.push_back(name_of(output));
  return info;
}

void rewrite_graphs(ir::Graph& graph, const std::function<void(ir::Graph&)>& rewrite) {
  rewrite(graph);
  const auto is_subgraph = [](const auto& entry) {
    return std::holds_alternative<ir::Subgraph>(entry.second);
  };
  for (ir::Node& node : graph.nodes) {
    if (std::ranges::none_of(call_of(node).attributes, is_subgraph)) continue;
    for (auto& entry : edit_call(node).attributes) {
      if (auto* subgraph = std::get_if<ir::Subgraph>(&entry.second)) {
        const auto copy = std::make_shared<ir::Graph>(*subgraph->graph);
        rewrite_graphs(*copy, rewrite);
        subgraph->graph = copy;
      }
    }
  }
}

bool takes_precision(std::string_view type) {
  constexpr std::array<std::string_view, 10> kTypes{"Conv",
                                                    "Einsum",
                                                    "GRU",
                                                    "Gemm",
                                                    "LSTM",
                                                    "MatMul",
                                                    "RNN",
                                                    "com.microsoft.FusedConv",
                                                    "com.microsoft.FusedGemm",
                                                    "com.microsoft.FusedMatMul"};
  return std::ranges::count(kTypes, type) > 0;
}

void annotate_node(const ir::Graph& graph, ir::Node& node, const Annotation& annotation) {
  const std::string& selector = annotation.key.empty() ? annotation.length : annotation.key;
  const auto found = selector.empty() ? graph.values.end()
                                      : std::ranges::find(graph.values, selector, &ir::Value::name);
  std::string objection = objection_to(annotation, call_of(node).name);
  if (objection.empty() && !selector.empty() && found == graph.values.end()) {
    objection = "its graph has no tensor " + quote(selector);
  }
  if (!objection.empty())
    fail(ErrorCode::kInvalidArgument, "{}: the annotation cannot apply: {}", node.label, objection);

  ir::OperatorCall& call = edit_call(node);
  if (call.has_selector) node.inputs.pop_back();
  call.has_selector = !selector.empty();
  if (call.has_selector)
    node.inputs.push_back(static_cast<ir::ValueId>(found - graph.values.begin()));
  node.annotation = std::make_shared<const Annotation>(annotation);
}

}  // namespace rondel::model
