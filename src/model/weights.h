// A model's weights: its float initializers, at any depth, by name. One that is also an input
// counts. A name that two subgraphs both use does not.
#pragma once

#include <string>

#include "ir/model.h"

namespace rondel::model {

[[nodiscard]] NamedTensors weights_of(const ir::Model& model);

// Each must be a weight, and keep its type.
void replace_weights(ir::Model& model, const NamedTensors& weights);

// Makes these weights inputs that have no default.
void make_inputs(ir::Model& model, const NamedTensors& weights);

}  // namespace rondel::model
