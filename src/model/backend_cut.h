#pragma once

#include <memory>
#include <string>

#include "ir/graph.h"
#include "rondel/backend.h"

namespace rondel::model {

// Replaces each largest part that the back end takes with one node, which converts that part when
// shapes are known. It takes the nodes annotated with `name`, and if `is_default` all others that
// it supports and that have no device or scheme. Throws Error if it lacks one that is annotated for
// it.
void cut_for_backend(ir::Graph& graph, const std::string& name,
                     const std::shared_ptr<const Backend>& backend, bool is_default);

}  // namespace rondel::model
