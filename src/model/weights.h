// A model's weights: its float initializers, at any depth, by name. One that is also an input
// counts. A name that two subgraphs both use does not.
#pragma once

#include <string>

#include "graph/model.h"

namespace rondel::model {

[[nodiscard]] NamedTensors weights_of(const graph::Model& model);

// Each must be a weight, and keep its type.
void replace_weights(graph::Model& model, const NamedTensors& weights);

// Makes these weights inputs that have no default.
void make_inputs(graph::Model& model, const NamedTensors& weights);

}  // namespace rondel::model
