// Between a model's sequence input or output, which is a tensor of kSequence, and the sequence that
// lowering works with.
#pragma once

#include "primitives/builder.h"

namespace rondel::ops {

// Both throw Error unless the items are of the declared type. A plan is made for the shapes of an
// input's items, so it asks for them.
ValueId unpack_sequence(Builder& b, ValueId packed, const TensorInfo& declared);
ValueId pack_sequence(Builder& b, ValueId sequence, const TensorInfo& declared);

}  // namespace rondel::ops
