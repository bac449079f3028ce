#pragma once

#include "graph/graph.h"
#include "ops/primitive.h"

namespace rondel::runtime {

// From a lowered graph for one stream, the graph for `streams` of them. Every input and output gets
// a new leading axis, so it does not matter where, or whether, the model has a batch. Each stream's
// results keep their bits.
[[nodiscard]] graph::Graph for_many_streams(const graph::Graph& single, Index streams,
                                            const ops::Target& target);

}  // namespace rondel::runtime
