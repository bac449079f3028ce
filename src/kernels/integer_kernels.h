// Arithmetic on the 8-bit levels of quantised tensors, as one table for each instruction set. Sums
// of products are exact in 32 bits with every table, and wrap round beyond that.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/integers.h"

namespace rondel::kernels {

struct Kernels;

// Flipping this bit of a level moves it between int8 and uint8, which shifts it by 128.
inline constexpr std::uint8_t kSignBit = 0x80;

// A product has two sides. The rows are unsigned levels, in words of four bytes that are broadcast.
// The columns are signed levels, in vectors whose lanes each hold as many levels as a word does.
struct IntegerTile {
  static constexpr Index kMaxRows = 6;
  static constexpr Index kPanelVectors = 4;

  const std::byte* rows = nullptr;  // From stage_row().
  Index row_bytes = 0;
  Index row_count = 0;                  // From 1 to kMaxRows.
  const std::byte* columns = nullptr;   // From interleave(). They are read in whole panels.
  const Index* word_offsets = nullptr;  // In bytes: where a panel has its vectors for each word.
  Index words = 0;
  Index panel_bytes = 0;  // From one panel to the next.
  Index column_count = 0;
  std::int32_t* sums = nullptr;  // With room for whole panels in each row.
  Index sums_stride = 0;
  bool backwards = false;  // See Gemm.
};

// Lays out a [depth, columns] matrix of levels as the columns of a product. A last word that is not
// whole is filled with arbitrary levels, which meet zeros in the rows.
struct Interleaving {
  const std::uint8_t* from = nullptr;
  Index depth = 0;
  Index columns = 0;
  Index depth_stride = 0;
  Index column_stride = 0;
  std::uint8_t flip = 0;  // kSignBit if the levels are unsigned.
  std::byte* to = nullptr;
  Index word_bytes = 0;  // From the columns' vectors for one word to those for the next.
};

// Turns one row of a tile's sums into results. A null pointer leaves its term out.
//   n = sums[c] - row_zero · column_sums[c] - row_sum · column_zeros[c] + offsets[c] + offset
//   y = n · (scale · scales[c]) + (bias + biases[c])
struct SumsToResults {
  const std::int32_t* sums = nullptr;
  const std::int32_t* column_sums = nullptr;  // Required.
  const std::int32_t* column_zeros = nullptr;
  const std::int32_t* offsets = nullptr;
  const float* scales = nullptr;
  const float* biases = nullptr;
  std::int32_t row_zero = 0;
  std::int32_t row_sum = 0;
  std::int32_t offset = 0;
  float scale = 1;
  float bias = 0;
  bool gives_floats = false;  // It writes y. Otherwise it writes n, as int32.
  std::byte* results = nullptr;
  Index count = 0;
};

// A run of elements between float32 and levels. The zero points are whole numbers.
struct LevelMap {
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  Index count = 0;
  const float* scales = nullptr;
  const float* zeros = nullptr;
  bool has_many_scales = false;  // It has one for each element, and not one for all.
  bool has_many_zeros = false;
  bool is_signed = false;
};

struct Interval {
  float low = 0;
  float high = 0;
};

struct IntegerKernels {
  Index lanes;
  Index word_levels;  // Four of 8 bits on x86, and elsewhere two of 16.
  bool centres_rows;
  void (*multiply)(const IntegerTile&) noexcept;
  Index (*row_bytes)(Index depth) noexcept;
  // The row stands for its levels less `centre`, which is 0 or from centre_for(). Returns their
  // sum. `flip` is kSignBit if they are signed.
  std::int32_t (*stage_row)(const std::uint8_t* from, Index depth, std::uint8_t flip,
                            std::uint8_t centre, std::byte* to) noexcept;
  void (*interleave)(const Interleaving&) noexcept;
  void (*finish)(const SumsToResults&) noexcept;
  // Rounds ties to even, and saturates. NaN takes the lowest level.
  void (*quantise)(const LevelMap&) noexcept;
  void (*dequantise)(const LevelMap&) noexcept;
  // The least interval that holds zero and every element but NaN.
  Interval (*interval)(const float* x, Index count) noexcept;

  [[nodiscard]] constexpr Index panel() const noexcept {
    return IntegerTile::kPanelVectors * lanes;
  }
  [[nodiscard]] constexpr Index words(Index depth) const noexcept {
    return ceil_div(depth, word_levels);
  }
  // For a row whose unsigned levels mostly lie near `usual`.
  [[nodiscard]] constexpr std::uint8_t centre_for(std::uint8_t usual) const noexcept {
    return centres_rows ? usual : 0;
  }
};

// The table for the same instruction set as `floats`, which is one of runnable_kernels().
[[nodiscard]] const IntegerKernels& integer_kernels(const Kernels& floats) noexcept;

}  // namespace rondel::kernels
