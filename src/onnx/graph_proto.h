#pragma once

#include <filesystem>
#include <optional>

#include "graph/model.h"

namespace rondel_onnx {
class ModelProto;
class NodeProto;
}  // namespace rondel_onnx

namespace rondel::onnx {

[[nodiscard]] bool is_standard(const std::string& domain);
// With its domain in front, unless that is the standard one.
[[nodiscard]] std::string operator_name(const rondel_onnx::NodeProto& node);

// Resolves names to values, sorts the nodes, and makes subgraphs' uses of outer values explicit.
// Throws Error for an undefined or twice-defined name, a cycle or a bad tensor.
[[nodiscard]] graph::Model import_graph(const rondel_onnx::ModelProto& proto, int opset,
                                        const std::optional<std::filesystem::path>& folder);

}  // namespace rondel::onnx
