#pragma once

#include <memory>

#include "kernels/pack.h"
#include "ops/primitive.h"
#include "ops/weight_cache.h"

namespace rondel::ops {

// A kernel's input in packed form: packed once if it is a constant, and otherwise on every call,
// into the kernel's scratch.
class PackedInput {
 public:
  // Stands for an input that was left out.
  PackedInput() = default;

  // Claims any scratch it needs by adding to `scratch_bytes`.
  PackedInput(const Signature& node, const Target& target, int input,
              const kernels::WeightLayout& layout, Index count, Index& scratch_bytes)
      : input_(input),
        layout_(layout),
        count_(count),
        panel_(target.kernels.panel()),
        source_floats_(node.in(input).elements()),
        scratch_offset_(scratch_bytes) {
    if (const Tensor* weights = node.constant(input)) {
      constant_ = target.weights.packed(*weights, layout, count, panel_);
    } else {
      scratch_bytes += count * matrix_floats() * kFloatBytes;
    }
  }

  [[nodiscard]] Index matrix_floats() const noexcept { return packed_floats(layout_, panel_); }

  [[nodiscard]] bool varies_by_step(const Call& call) const noexcept {
    return input_ >= 0 && call.inputs[input_].step_bytes != 0;
  }

  // Null for an input that was left out.
  [[nodiscard]] const float* get(const Call& call, Index step) const noexcept {
    if (constant_ || input_ < 0) return constant_.get();
    auto* packed = reinterpret_cast<float*>(call.scratch + scratch_offset_);
    pack_matrices(call.in<float>(input_, step), source_floats_, layout_, count_, panel_, packed);
    return packed;
  }

 private:
  int input_ = -1;
  kernels::WeightLayout layout_;
  Index count_ = 0;
  Index panel_ = 1;
  Index source_floats_ = 0;
  Index scratch_offset_ = 0;
  std::shared_ptr<const float> constant_;
};

// The layout of the bias that goes with a matrix.
[[nodiscard]] inline kernels::WeightLayout bias_layout(kernels::WeightLayout matrix) noexcept {
  matrix.depth = matrix.column_stride = 1;
  return matrix;
}

}  // namespace rondel::ops
