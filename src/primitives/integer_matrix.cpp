#include "primitives/integer_matrix.h"

#include <algorithm>
#include <array>

#include "base/memory.h"
#include "primitives/cost.h"

namespace rondel::ops {

using kernels::IntegerTile;

double integer_product_ns(Index count, const kernels::IntegerKernels& table) noexcept {
  return cost::multiply_add_ns(count, table.lanes) / (table.centres_rows       ? 2
                                                      : table.word_levels == 4 ? 4
                                                                               : 1);
}

IntegerMatrix::IntegerMatrix(const Signature& node, const Target& target, int input,
                             const kernels::WeightLayout& layout, const IntegerTerms& terms,
                             Index& scratch_bytes)
    : kernels_(&kernels::integer_kernels(target.kernels)),
      layout_(layout),
      terms_(terms),
      input_(input),
      flip_(node.in(input).dtype == DType::kUint8 ? kernels::kSignBit : 0),
      row_bytes_(round_up(kernels_->row_bytes(layout.depth), kCacheLineBytes) | kCacheLineBytes),
      scratch_offset_(scratch_bytes),
      word_offsets_(kernels_->words(layout.depth)) {
  for (Index word = 0; Index & offset : word_offsets_)
    offset = word++ * kernels_->panel() * kernels_->word_levels;
  const Tensor* weights = node.constant(input);
  if (weights == nullptr) {
    scratch_bytes += round_up(packed_bytes(), kCacheLineBytes);
    return;
  }
  constant_ = target.weights.packed_levels(
      *weights, {layout.depth, layout.columns, layout.column_stride, layout.gates}, [&] {
        Tensor packed(DType::kUint8, {packed_bytes()});
        pack(reinterpret_cast<const std::uint8_t*>(weights->bytes().data()),
             packed.mutable_bytes().data());
        return packed;
      });
}

kernels::WeightLayout IntegerMatrix::layout_of(const Shape& weights, bool is_transposed,
                                               Index gates, Index lanes) noexcept {
  const Index depth = weights[is_transposed ? 1 : 0];
  const Index columns = weights[is_transposed ? 0 : 1];
  const Index units = gates > 0 ? columns / gates : 0;
  return {.depth = depth,
          .columns = gates > 0 ? gates * round_up(units, lanes) : columns,
          .depth_stride = is_transposed ? 1 : columns,
          .column_stride = is_transposed ? depth : 1,
          .units = units,
          .gates = gates,
          .lanes = lanes};
}

double IntegerMatrix::row_ns() const noexcept {
  constexpr Index kFinishingDepth = 24;  // Finishing a sum costs as much as this many products.
  return integer_product_ns((layout_.depth + kFinishingDepth) * layout_.columns, *kernels_);
}

double IntegerMatrix::fetch_ns() const noexcept { return cost::stream_ns(sums_offset()); }

Index IntegerMatrix::panel_bytes() const noexcept {
  return std::ssize(word_offsets_) * kernels_->panel() * kernels_->word_levels;
}

Index IntegerMatrix::sums_offset() const noexcept {
  return ceil_div(layout_.columns, kernels_->panel()) * panel_bytes();
}

Index IntegerMatrix::ones_offset() const noexcept {
  return sums_offset() + round_up(layout_.columns, kernels_->panel()) * kFloatBytes;
}

Index IntegerMatrix::packed_bytes() const noexcept {
  return ones_offset() + row_bytes_ + layout_.depth;
}

void IntegerMatrix::pack(const std::uint8_t* levels, std::byte* packed) const noexcept {
  const Index panel = kernels_->panel();
  const Index run = layout_.gates > 0 ? kernels_->lanes : panel;  // Evenly spaced in the source.
  std::fill_n(packed, sums_offset(), std::byte{0});
  for (Index first = 0; first < layout_.columns; first += run) {
    Index columns = run;
    while (layout_.column_offset(first + columns - 1) < 0) --columns;
    kernels_->interleave(
        {.from = levels + layout_.column_offset(first),
         .depth = layout_.depth,
         .columns = columns,
         .depth_stride = layout_.depth_stride,
         .column_stride = layout_.column_stride,
         .flip = flip_,
         .to = packed + first / panel * panel_bytes() + first % panel * kernels_->word_levels,
         .word_bytes = panel * kernels_->word_levels});
  }
  std::byte* staged_ones = packed + ones_offset();
  auto* ones = reinterpret_cast<std::uint8_t*>(staged_ones + row_bytes_);
  std::fill_n(ones, layout_.depth, 1);
  kernels_->stage_row(ones, layout_.depth, 0, 0, staged_ones);
  kernels_->multiply({.rows = staged_ones,
                      .row_count = 1,
                      .columns = packed,
                      .word_offsets = word_offsets_.data(),
                      .words = std::ssize(word_offsets_),
                      .panel_bytes = panel_bytes(),
                      .column_count = layout_.columns,
                      .sums = reinterpret_cast<std::int32_t*>(packed + sums_offset())});
}

bool IntegerMatrix::varies_by_step(const Call& call) const noexcept {
  return std::ranges::any_of(
      std::array{input_, terms_.zeros, terms_.scales, terms_.offsets, terms_.biases},
      [&](int input) { return input >= 0 && call.inputs[input].step_bytes != 0; });
}

const std::byte* IntegerMatrix::packed(const Call& call, Index step) const noexcept {
  if (constant_) return constant_->packed.bytes().data();
  pack(call.in<std::uint8_t>(input_, step), call.scratch + scratch_offset_);
  return call.scratch + scratch_offset_;
}

StagedRow IntegerMatrix::stage(const std::uint8_t* levels, std::uint8_t flip, std::uint8_t zero,
                               float scale, std::byte* staged, std::byte* results) const noexcept {
  const std::uint8_t centre = kernels_->centre_for(zero ^ flip);
  const Index sum = kernels_->stage_row(levels, layout_.depth, flip, centre, staged);
  const std::int32_t rest = (zero ^ flip) - centre;
  return {rest, static_cast<std::int32_t>(sum - layout_.depth * rest), scale, results};
}

void IntegerMatrix::multiply(const Call& call, Index step, const std::byte* packed,
                             const std::byte* staged, std::span<const StagedRow> rows,
                             Range columns, bool backwards) const noexcept {
  constexpr Index kBlock = 256;  // Columns whose weights stay in the cache for all the rows.
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): each tile writes what is then read.
  alignas(kCacheLineBytes) std::array<std::int32_t, IntegerTile::kMaxRows * kBlock> sums;
  const auto* column_sums = reinterpret_cast<const std::int32_t*>(packed + sums_offset());
  IntegerTile tile{.row_bytes = row_bytes_,
                   .word_offsets = word_offsets_.data(),
                   .words = std::ssize(word_offsets_),
                   .panel_bytes = panel_bytes(),
                   .sums = sums.data(),
                   .sums_stride = kBlock,
                   .backwards = backwards};
  const Index blocks = ceil_div(columns.size(), kBlock);
  const Index tiles = ceil_div(std::ssize(rows), IntegerTile::kMaxRows);
  for (Index done = 0; done < blocks; ++done) {
    const Index first = columns.begin + (backwards ? blocks - 1 - done : done) * kBlock;
    const auto term = [&]<class T>(int input, T) {
      return input < 0 ? nullptr : call.in<T>(input, step) + first;
    };
    tile.columns = packed + first / kernels_->panel() * tile.panel_bytes;
    tile.column_count = std::min(kBlock, columns.end - first);
    kernels::SumsToResults finishing{.column_sums = column_sums + first,
                                     .column_zeros = term(terms_.zeros, std::int32_t{}),
                                     .offsets = term(terms_.offsets, std::int32_t{}),
                                     .scales = term(terms_.scales, float{}),
                                     .biases = term(terms_.biases, float{}),
                                     .gives_floats = terms_.scales >= 0,
                                     .count = tile.column_count};
    for (Index i = 0; i < tiles; ++i) {
      const Range own = share_of(std::ssize(rows), i, tiles);
      tile.rows = staged + own.begin * row_bytes_;
      tile.row_count = own.size();
      kernels_->multiply(tile);
      for (Index r = 0; r < own.size(); ++r) {
        const StagedRow& row = rows[own.begin + r];
        finishing.sums = sums.data() + r * kBlock;
        finishing.row_zero = row.zero;
        finishing.row_sum = row.centred_sum;
        finishing.scale = row.scale;
        finishing.results = row.results + first * kFloatBytes;
        kernels_->finish(finishing);
      }
    }
  }
}

}  // namespace rondel::ops
