#pragma once

#include "ir/axes.h"
#include "streaming/time_rules.h"

namespace rondel::runtime {

struct FollowedNode {
  std::vector<TimeRole> outputs;
  std::optional<ir::WindowForm> window;  // If one of its primitives slides along time.
};

// Follows time through the primitives that a node became, by what each says of its axes. Throws
// NotStreamable if one mixes times, or reads the sequence's length.
[[nodiscard]] FollowedNode follow_primitives(const TracedNode& traced);

// The sequences in an axis that has both of these counts. Throws NotStreamable if they differ.
[[nodiscard]] Dim merged_sequences(const TracedNode& traced, const Dim& a, const Dim& b);

}  // namespace rondel::runtime
