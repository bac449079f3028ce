#pragma once

#include "ir/model.h"
#include "onnx/tensor_proto.h"

namespace rondel_onnx {
class ModelProto;
}

namespace rondel::onnx {

[[nodiscard]] bool is_standard(const std::string& domain);
// The type with its domain in front, unless that is the standard one.
[[nodiscard]] std::string operator_name(const std::string& domain, const std::string& type);

[[noreturn]] void refuse_opset(Index opset);

// Resolves names to values, sorts the nodes, and makes subgraphs' uses of outer values explicit.
// Throws Error for an undefined or twice-defined name, a cycle or a bad tensor.
[[nodiscard]] ir::Model import_graph(const rondel_onnx::ModelProto& proto, int opset,
                                     TensorReader& tensors, const Limits& limits);

}  // namespace rondel::onnx
