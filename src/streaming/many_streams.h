#pragma once

#include "ir/graph.h"
#include "primitives/primitive.h"

namespace rondel::runtime {

// From a lowered graph for one stream, the graph for `streams` of them. Every input and output gets
// a new leading axis, so it does not matter where, or whether, the model has a batch. Each stream's
// results keep their bits.
[[nodiscard]] ir::Graph for_many_streams(const ir::Graph& single, Index streams,
                                         const ops::Target& target);

}  // namespace rondel::runtime
