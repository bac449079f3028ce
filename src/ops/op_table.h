// Every ONNX operator that rondel has, and lowering a graph through them.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ops/site.h"

namespace rondel::ops {

inline constexpr int kOldestOpset = 7;
inline constexpr int kNewestOpset = 29;

// Null if rondel lacks the operator.
[[nodiscard]] const OpDef* find_operator(std::string_view name);
// Sorted.
[[nodiscard]] std::vector<std::string_view> operator_names();

// Lowers one imported node, with `inputs` for its own. An Error names the node.
[[nodiscard]] Values lower_node(Builder& b, const graph::Node& node, Values inputs);
// Lowers an imported graph, with `arguments` for its inputs, and returns its outputs.
[[nodiscard]] Values lower_graph(Builder& b, const graph::Graph& source, const Values& arguments);

// Each family's rows stand beside its code.
std::span<const OpDef> activation_operators();
std::span<const OpDef> arithmetic_operators();
std::span<const OpDef> cast_operators();
std::span<const OpDef> control_operators();
std::span<const OpDef> convolution_operators();
std::span<const OpDef> einsum_operators();
std::span<const OpDef> generator_operators();
std::span<const OpDef> indexing_operators();
std::span<const OpDef> layout_operators();
std::span<const OpDef> matmul_operators();
std::span<const OpDef> normalisation_operators();
std::span<const OpDef> pad_operators();
std::span<const OpDef> pooling_operators();
std::span<const OpDef> recurrent_operators();
std::span<const OpDef> reduction_operators();
std::span<const OpDef> shape_operators();

}  // namespace rondel::ops
