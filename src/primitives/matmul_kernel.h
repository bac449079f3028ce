#pragma once

#include "primitives/matmul.h"

namespace rondel::ops {

// Runs a MatMul: packs its weights, folds steps into rows, and divides the work among threads.
[[nodiscard]] Kernel matmul_kernel(const MatMul& op, const Signature& node, const Target& target);

// The leading axes of a stack of matrices.
[[nodiscard]] Shape batch_of(const TensorType& matrices);

}  // namespace rondel::ops
