// Moves in reverse, for gradients: what was copied to several places is the sum of what they have.
#pragma once

#include "primitives/movement.h"

namespace rondel::ops {

// Zeros of `shape`, plus what each move finds where it ends in gradients[move.input], added where
// it starts.
ValueId unmove(Builder& b, Values gradients, const std::vector<Move>& moves, const Shape& shape);

// `gradient` with zeros wherever one of the moves ends.
ValueId without_ends(Builder& b, ValueId gradient, std::span<const Move> moves);

}  // namespace rondel::ops
