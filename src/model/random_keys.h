#pragma once

#include <cstdint>
#include <optional>

#include "ir/model.h"

namespace rondel::model {

// Adds the input for the model's RandomKeys, and passes it to each node that draws numbers. Does
// nothing if there is no such node. Throws Error for one that cannot get a key.
void add_random_key(ir::Model& model, std::optional<std::uint64_t> seed);

}  // namespace rondel::model
