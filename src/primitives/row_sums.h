// The sums that give weights their gradients.
#pragma once

#include "kernels/pack.h"
#include "primitives/builder.h"

namespace rondel::ops {

// A sum with a term for each row of its inputs, taken in their order. So the sum of its results
// over a loop's steps is its result on all those steps' rows, which lets it leave the loop.
class RowSum : public Primitive {};

// These take float32, whose rows lie along the last axis. If `columns` has gates, x has them
// interleaved, and the result has them one after another.

// Σ_r x[r]. The result is a vector.
ValueId column_sum(Builder& b, ValueId x, const kernels::WeightLayout& columns = {});
// Σ_r x[r] ⊗ y[r]. The result is a matrix, with a row for each column of x.
ValueId outer_sum(Builder& b, ValueId x, ValueId y, const kernels::WeightLayout& columns = {});

}  // namespace rondel::ops
