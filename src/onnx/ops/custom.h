#pragma once

#include "onnx/ops/op_context.h"
#include "rondel/custom_operator.h"

namespace rondel::ops {

// Emits a user's kernel on the node's inputs. Throws Error unless it has just one way to run, and
// an output type for each of the node's outputs.
Values emit_custom(OpContext& op, CustomKernel kernel);

// What a factory is told about the node.
[[nodiscard]] OperatorSite describe_site(const OpContext& op);

// A call's attributes, without its subgraphs.
[[nodiscard]] Attributes public_attributes(const ir::OperatorCall& call);

}  // namespace rondel::ops
