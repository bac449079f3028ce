#pragma once

#include <vector>

#include "ort_api.h"
#include "part.h"

namespace rondel::provider {

struct Claim {
  Nodes nodes;
  Part part;
};

// Chooses what rondel runs of a graph: its recurrences, with the nodes around them that rondel
// runs at least as fast as ONNX Runtime. No path between two nodes of a claim leaves that claim.
// Without `may_capture`, no node is claimed whose subgraphs read values from outside them.
[[nodiscard]] std::vector<Claim> select_claims(const Ort::ConstGraph& graph, bool may_capture,
                                               const Ort::Logger& logger);

}  // namespace rondel::provider
