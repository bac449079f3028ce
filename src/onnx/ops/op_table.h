// Every ONNX operator that rondel has, and lowering a graph through them.
#pragma once

#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "ir/model.h"
#include "onnx/ops/op_context.h"

namespace rondel::ops {

// Null if rondel lacks the operator.
[[nodiscard]] const OpDef* find_operator(std::string_view name);
// Sorted.
[[nodiscard]] std::vector<std::string_view> operator_names();

// The operators, at any depth of an imported graph, that nothing can lower.
[[nodiscard]] std::set<std::string> missing_operators(const ir::Graph& graph);
// Whether it is RNN, GRU, LSTM or a form of one.
[[nodiscard]] bool is_recurrent_layer(std::string_view name);

// Lowers one imported node, with `inputs` for its own. An Error names the node.
[[nodiscard]] Values lower_node(Builder& b, const ir::Node& node, Values inputs);
// Lowers an imported graph, with `arguments` for its inputs, and returns its outputs.
[[nodiscard]] Values lower_graph(Builder& b, const ir::Graph& source, const Values& arguments);
// Likewise for a whole model. It alone gives float16, which is float32 everywhere inside, and
// takes and gives sequences as tensors of kSequence.
[[nodiscard]] Values lower_model(Builder& b, const ir::Model& model, const Values& arguments);

// Each family's rows stand beside its code.
std::span<const OpDef> activation_operators();
std::span<const OpDef> arithmetic_operators();
std::span<const OpDef> cast_operators();
std::span<const OpDef> control_operators();
std::span<const OpDef> convolution_operators();
std::span<const OpDef> cumulative_operators();
std::span<const OpDef> einsum_operators();
std::span<const OpDef> generator_operators();
std::span<const OpDef> indexing_operators();
std::span<const OpDef> layout_operators();
std::span<const OpDef> loop_operators();
std::span<const OpDef> matmul_operators();
std::span<const OpDef> normalisation_operators();
std::span<const OpDef> pad_operators();
std::span<const OpDef> pooling_operators();
std::span<const OpDef> qlinear_operators();
std::span<const OpDef> quantised_product_operators();
std::span<const OpDef> level_conversion_operators();
std::span<const OpDef> block_weight_operators();
std::span<const OpDef> ranking_operators();
std::span<const OpDef> recurrent_operators();
std::span<const OpDef> reduction_operators();
std::span<const OpDef> resize_operators();
std::span<const OpDef> selection_operators();
std::span<const OpDef> sequence_operators();
std::span<const OpDef> shape_operators();
std::span<const OpDef> signal_operators();
std::span<const OpDef> feature_operators();
std::span<const OpDef> fused_operators();
std::span<const OpDef> grid_sample_operators();
std::span<const OpDef> lookup_operators();
std::span<const OpDef> random_operators();
std::span<const OpDef> transformer_operators();

}  // namespace rondel::ops
