#pragma once

#include "ir/model.h"
#include "primitives/primitive.h"
#include "rondel/options.h"

namespace rondel::model {

// Binds the session's custom operators, and replaces what its back ends take with an operator for
// each part. Throws Error for a device that cannot be used, and lists every operator that is left
// with no way to run.
void place(ir::Model& model, const SessionOptions& options, const ops::Target& target);

}  // namespace rondel::model
