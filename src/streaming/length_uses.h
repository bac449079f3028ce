// Nodes that compute with the sequence's length, or take a shape from it.
#pragma once

#include "streaming/time_rules.h"

namespace rondel::runtime {

// Throws NotStreamable unless the node's guards hold for a sequence of any length that is long
// enough for each value so far to have `least_items`.
void check_guards(const TracedNode& traced, Index least_items);
// Likewise, but any least length will do, as will a multiple. Both only decide what a chunk is.
void check_guards_for_long_sequences(const TracedNode& traced);

// For Shape, Size, and a node whose inputs are all fixed or lengths.
[[nodiscard]] TimeVerdict judge_length_arithmetic(const TracedNode& traced);

// These give the verdict the rule that such a node needs in a chunk. Each throws NotStreamable if
// no value's extent in the chunk can stand for the length that the node was given.
void add_reshape_rule(const TracedNode& traced, TimeVerdict& verdict);
// For Expand, Tile and ConstantOfShape.
void add_repetition_rule(const TracedNode& traced, TimeVerdict& verdict);

}  // namespace rondel::runtime
