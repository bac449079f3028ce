#pragma once

#include "streaming/sequence_model.h"

namespace rondel::runtime {

class Engine;

// The proof shows that a model's own states can hold all its memory, but not that its graph hands
// back each element in its place. So a short signal of noise is pushed whole and in pieces. Throws
// Error if the two differ. A model that takes no such signal passes.
void compare_pieces_with_whole(const Engine& engine, const StreamSpec& spec, const LongCall& call);

}  // namespace rondel::runtime
