#pragma once

#include "ops/site.h"
#include "rondel/custom_operator.h"

namespace rondel::ops {

// Emits a user's kernel on the node's inputs. Throws Error unless it has just one way to run, and
// an output type for each of the node's outputs.
Values emit_custom(Site& op, CustomKernel kernel);

// What a factory is told about the node.
[[nodiscard]] OperatorSite describe_site(const Site& op);

// A call's attributes, without its subgraphs.
[[nodiscard]] Attributes public_attributes(const graph::OperatorCall& call);

}  // namespace rondel::ops
