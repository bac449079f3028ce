#include <cmath>

#include "ir/operator_call.h"
#include "passes/passes.h"
#include "passes/producers.h"

namespace rondel::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::OperatorCall;

// An attribute of the wrong kind gives `invalid`, so that the node is left for lowering to refuse.
template <class T>
T attribute(const Node& node, std::string_view name, T fallback, T invalid) {
  const auto& attributes = node.as<OperatorCall>()->attributes;
  const auto found = attributes.find(name);
  if (found == attributes.end()) return fallback;
  return std::holds_alternative<T>(found->second) ? std::get<T>(found->second) : invalid;
}

// Null unless the input is a float32 constant of [count].
const float* vector_input(const Graph& graph, const Node& node, std::size_t input, Index count) {
  const Tensor* tensor = input < node.inputs.size() ? graph.constant(node.inputs[input]) : nullptr;
  if (tensor == nullptr || type_of(*tensor) != TensorType{DType::kFloat32, {count}}) return nullptr;
  return tensor->values<float>().data();
}

// Turns `norm` into the convolution with both nodes' effect, if all the weights are constants.
void fold(Graph& graph, const Node& conv, Node& norm) {
  const bool transposed = conv.as<OperatorCall>()->name == "ConvTranspose";
  const Tensor* weights = conv.inputs.size() > 1 ? graph.constant(conv.inputs[1]) : nullptr;
  const auto groups = attribute<Index>(conv, "group", 1, 0);
  const auto epsilon = attribute<float>(norm, "epsilon", 1e-5F, -1);
  if (weights == nullptr || weights->dtype() != DType::kFloat32 || weights->shape().size() < 3 ||
      weights->bytes().empty() || groups < 1 || weights->shape()[0] % groups != 0 || epsilon < 0) {
    return;
  }
  const Shape& shape = weights->shape();
  const Index filters = transposed ? shape[1] * groups : shape[0];
  const float* bias = vector_input(graph, conv, 2, filters);
  const float* scale = vector_input(graph, norm, 1, filters);
  const float* shift = vector_input(graph, norm, 2, filters);
  const float* mean = vector_input(graph, norm, 3, filters);
  const float* variance = vector_input(graph, norm, 4, filters);
  const bool has_bias = conv.inputs.size() > 2 && conv.inputs[2] != ir::kAbsent;
  if ((has_bias && bias == nullptr) || scale == nullptr || shift == nullptr || mean == nullptr ||
      variance == nullptr) {
    return;
  }

  std::vector<float> gains(filters);
  std::vector<float> new_bias(filters);
  for (Index f = 0; f < filters; ++f) {
    gains[f] = scale[f] / std::sqrt(variance[f] + epsilon);
    new_bias[f] = ((has_bias ? bias[f] : 0) - mean[f]) * gains[f] + shift[f];
  }
  Tensor scaled = Tensor::copy_bytes(DType::kFloat32, shape, weights->bytes());
  float* weight = scaled.mutable_values<float>().data();
  const Index taps = product(shape, 2, std::ssize(shape));
  for (Index i = 0; i < shape[0]; ++i) {
    for (Index j = 0; j < shape[1]; ++j) {
      const float gain = gains[transposed ? i / (shape[0] / groups) * shape[1] + j : i];
      for (Index tap = 0; tap < taps; ++tap) *weight++ *= gain;
    }
  }
  auto call = std::make_shared<OperatorCall>(*conv.as<OperatorCall>());
  call->own_inputs = 3;
  const ir::Values inputs{conv.inputs[0], graph.add_constant(std::move(scaled)),
                          graph.add_constant(Tensor::copy_of({filters}, new_bias))};
  norm = {conv.label, std::move(call), inputs, norm.outputs, conv.annotation};
}

}  // namespace

void fold_batch_norm(Graph& imported) {
  const auto is_batch_norm = [](const Node& node) {
    return node.as<OperatorCall>()->name == "BatchNormalization";
  };
  if (std::ranges::none_of(imported.nodes, is_batch_norm)) return;
  const Producers producers(imported);
  for (Node& node : imported.nodes) {
    if (!is_batch_norm(node) || node.inputs.size() != 5 || node.outputs.size() != 1 ||
        attribute<Index>(node, "training_mode", 0, 1) != 0) {
      continue;
    }
    const Node* before = producers.sole<OperatorCall>(node.inputs[0]);
    if (before == nullptr || before->inputs.size() > 3 || before->outputs.size() != 1) continue;
    const std::string& name = before->as<OperatorCall>()->name;
    const bool is_custom =
        before->as<OperatorCall>()->lowering || node.as<OperatorCall>()->lowering;
    if ((name == "Conv" || name == "ConvTranspose") && !is_custom) fold(imported, *before, node);
  }
}

}  // namespace rondel::passes
