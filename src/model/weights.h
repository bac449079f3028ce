// A model's weights: the floats in its initializers and Constant nodes, at any depth, by name. One
// that is also an input counts. Values of one name are one weight, as in two calls of a function.
#pragma once

#include <cstdint>

#include "ir/model.h"

namespace rondel::model {

[[nodiscard]] NamedTensors weights_of(const ir::Model& model);

// Each must be a weight, and keep its type.
void replace_weights(ir::Model& model, const NamedTensors& weights);

// Makes these weights inputs that have no default.
void make_inputs(ir::Model& model, const NamedTensors& weights);

// From the best to the worst.
enum class Finiteness : std::uint8_t { kFinite, kHasInfinity, kHasNan };
[[nodiscard]] Finiteness finiteness_of(const Tensor& weight);

}  // namespace rondel::model
