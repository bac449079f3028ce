// Checking what a caller feeds against what the model declares.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "graph/model.h"
#include "runtime/plan.h"

namespace rondel::runtime {

// Puts the feeds in the model's order. Throws Error for one that is unknown, of the wrong type or
// shape, or missing. The inputs of `states` must be left out. Stacked feeds have an extra leading
// axis.
[[nodiscard]] Inputs bind_feeds(const graph::Model& model, const NamedTensors& feeds,
                                std::span<const StatePair> states = {}, bool stacked = false);

}  // namespace rondel::runtime
