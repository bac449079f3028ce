#pragma once

#include "primitives/builder.h"

namespace rondel::ops {

// Quantised weights less their zero point, as float32. Weights that are float32 already have been
// through this, once for the session. The zero point may be absent.
ValueId centred(Builder& b, ValueId weights, ValueId zero_point, Index axis);

// DynamicQuantizeLSTM's W or R, of [directions, depth, 4 · units], as LSTM takes it. Likewise.
ValueId lstm_weights(Builder& b, ValueId weights, ValueId scale, ValueId zero_point);

// What is left of float32 after DynamicQuantizeLinear and back.
ValueId requantised(Builder& b, ValueId x);

}  // namespace rondel::ops
