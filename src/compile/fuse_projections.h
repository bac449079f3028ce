#pragma once

#include "compile/flat_net.h"

namespace rondel::runtime {

// Moves the projection of a small cell's input into that cell's loop, where it costs next to
// nothing. It changes no bits.
void fuse_projections(FlatNet& net);

}  // namespace rondel::runtime
