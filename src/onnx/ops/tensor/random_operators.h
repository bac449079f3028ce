// The operators that draw random numbers. A session gives each such node a key as one more input,
// and an attribute that tells it from the others. See model/random_keys.h.
#pragma once

#include <string_view>

#include "onnx/ops/op_context.h"

namespace rondel::ops {

inline constexpr int kRandomKeyInput = 3;  // After all that any of them has in ONNX.
inline constexpr std::string_view kDrawAttribute = "draw";

// Dropout is not among these, since it draws only in training mode.
[[nodiscard]] bool always_draws(std::string_view name);

Values lower_training_dropout(OpContext& op);

}  // namespace rondel::ops
