// A matrix of 8-bit weights in packed form, and its product with rows of levels.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "primitives/integer_terms.h"
#include "primitives/weight_cache.h"

namespace rondel::ops {

// What goes with a row of levels once it has been staged.
struct StagedRow {
  std::int32_t zero;  // What centring the row has left of its zero point.
  std::int32_t centred_sum;
  float scale;
  std::byte* results;  // Where its first column goes.
};

// It is packed once a session if it is a constant, and otherwise on every call, into scratch.
class IntegerMatrix {
 public:
  // Claims any scratch that it needs by adding to `scratch_bytes`.
  IntegerMatrix(const Signature& node, const Target& target, int input,
                const kernels::WeightLayout& layout, const IntegerTerms& terms,
                Index& scratch_bytes);

  // What IntegerTerms::append() must add to the zero points of weights of this type.
  [[nodiscard]] static int zero_shift(DType dtype) noexcept {
    return dtype == DType::kUint8 ? -128 : 0;
  }
  // For weights of [depth, columns] or its transpose. See integer_matmul() for `gates`.
  [[nodiscard]] static kernels::WeightLayout layout_of(const Shape& weights, bool is_transposed,
                                                       Index gates, Index lanes) noexcept;

  [[nodiscard]] const kernels::IntegerKernels& kernels() const noexcept { return *kernels_; }
  // Of a staged row. It is an odd number of cache lines, so that rows do not share a cache set.
  [[nodiscard]] Index row_bytes() const noexcept { return row_bytes_; }
  // Estimates for the planner: the arithmetic of one row, and reading all the weights.
  [[nodiscard]] double row_ns() const noexcept;
  [[nodiscard]] double fetch_ns() const noexcept;

  [[nodiscard]] bool varies_by_step(const Call& call) const noexcept;
  [[nodiscard]] const std::byte* packed(const Call& call, Index step) const noexcept;

  // Copies a row to `staged`. `flip` is kSignBit if the levels and their zero point are signed.
  [[nodiscard]] StagedRow stage(const std::uint8_t* levels, std::uint8_t flip, std::uint8_t zero,
                                float scale, std::byte* staged, std::byte* results) const noexcept;
  // Writes the results of those rows for `columns`, which must begin on a panel.
  void multiply(const Call& call, Index step, const std::byte* packed, const std::byte* staged,
                std::span<const StagedRow> rows, Range columns, bool backwards) const noexcept;

 private:
  [[nodiscard]] Index panel_bytes() const noexcept;
  // After the panels come the columns' sums, and then the row of ones that gave them.
  [[nodiscard]] Index sums_offset() const noexcept;
  [[nodiscard]] Index ones_offset() const noexcept;
  [[nodiscard]] Index packed_bytes() const noexcept;
  void pack(const std::uint8_t* levels, std::byte* packed) const noexcept;

  const kernels::IntegerKernels* kernels_;
  kernels::WeightLayout layout_;
  IntegerTerms terms_;
  int input_;
  std::uint8_t flip_;
  Index row_bytes_;
  Index scratch_offset_;
  std::vector<Index> word_offsets_;
  std::shared_ptr<const PackedWeights> constant_;
};

// The time of that many multiplications and additions of levels.
[[nodiscard]] double integer_product_ns(Index count, const kernels::IntegerKernels& table) noexcept;

}  // namespace rondel::ops
