#pragma once

#include <cstdint>
#include <optional>

#include "kernels/narrow.h"
#include "kernels/pack.h"
#include "primitives/primitive.h"
#include "primitives/weight_cache.h"

namespace rondel::ops {

// A kernel's input in packed form: packed once if it is a constant, and otherwise on every call,
// into the kernel's scratch, unless it comes packed.
class PackedInput {
 public:
  // Stands for an input that was left out.
  PackedInput() = default;

  // Claims any scratch it needs by adding to `scratch_bytes`. Only a constant is ever narrowed, and
  // only for a kernel that says what it has `wanted`.
  PackedInput(const Signature& node, const Target& target, int input,
              const kernels::WeightLayout& layout, Index count, Index& scratch_bytes,
              std::optional<kernels::Precision> wanted = {})
      : input_(input),
        layout_(layout),
        count_(count),
        table_(&target.kernels),
        panel_(target.kernels.panel()),
        source_floats_(node.in(input).elements()),
        scratch_offset_(scratch_bytes) {
    if (const Tensor* weights = node.constant(input)) {
      const bool gains = wanted && layout.depth >= kernels::kMinNarrowDepth &&
                         source_floats_ / count >= kernels::kMinNarrowWeights;
      constant_ = target.weights.packed(
          *weights, layout, count, target.kernels, gains ? *wanted : kernels::Precision::kFp32,
          {.threads = target.threads, .may_halve = gains && target.kernels.lanes >= kMinHalfLanes});
      constant_data_ = constant_->packed.bytes().data();
    } else if (node.is_packed(input)) {
      comes_packed_ = true;
    } else {
      scratch_bytes += count * matrix_bytes();
    }
  }

  [[nodiscard]] kernels::Precision precision() const noexcept {
    return constant_ ? constant_->precision : kernels::Precision::kFp32;
  }
  [[nodiscard]] Index matrix_floats() const noexcept { return packed_floats(layout_, panel_); }
  [[nodiscard]] Index matrix_bytes() const noexcept {
    return round_up(layout_.columns, panel_) * kernels::column_bytes(layout_.depth, precision());
  }

  // Its bit among Kernel::packed_inputs.
  [[nodiscard]] std::uint32_t packed_bit() const noexcept { return constant_ ? 1U << input_ : 0; }
  // Null unless it is a constant, and float.
  [[nodiscard]] const float* constant_floats() const noexcept {
    return precision() == kernels::Precision::kFp32 ? reinterpret_cast<const float*>(constant_data_)
                                                    : nullptr;
  }

  [[nodiscard]] bool varies_by_step(const Call& call) const noexcept {
    return input_ >= 0 && call.inputs[input_].step_bytes != 0;
  }

  // Null for an input that was left out.
  [[nodiscard]] const std::byte* get(const Call& call, Index step) const noexcept {
    if (constant_ || input_ < 0) return constant_data_;
    if (comes_packed_) return call.in<std::byte>(input_, step);
    std::byte* packed = call.scratch + scratch_offset_;
    pack_matrices(call.in<float>(input_, step), source_floats_, layout_, count_, *table_,
                  reinterpret_cast<float*>(packed));
    return packed;
  }
  [[nodiscard]] const float* floats(const Call& call, Index step) const noexcept {
    return reinterpret_cast<const float*>(get(call, step));
  }

 private:
  // The portable kernels have no instruction that widens float16 on every processor.
  static constexpr Index kMinHalfLanes = 8;

  int input_ = -1;
  bool comes_packed_ = false;
  kernels::WeightLayout layout_;
  Index count_ = 0;
  const kernels::Kernels* table_ = nullptr;
  Index panel_ = 1;
  Index source_floats_ = 0;
  Index scratch_offset_ = 0;
  std::shared_ptr<const PackedWeights> constant_;
  const std::byte* constant_data_ = nullptr;
};

// The layout of the bias that goes with a matrix.
[[nodiscard]] inline kernels::WeightLayout bias_layout(kernels::WeightLayout matrix) noexcept {
  matrix.depth = matrix.column_stride = 1;
  return matrix;
}

}  // namespace rondel::ops
