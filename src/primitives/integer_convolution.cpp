// The filters are the rows of an integer product, and the positions are its columns. An image is
// laid out once, with its padding, so that each tap reads the flattened plane at a fixed offset.
#include <algorithm>
#include <array>

#include "base/memory.h"
#include "primitives/cost.h"
#include "primitives/integer_matrix.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

// Takes x, the weights and then the terms.
struct IntegerConvolution final : Primitive {
  [[nodiscard]] Kernel compile(const Signature& node, const Target& target) const override;
  [[nodiscard]] AxisUse along(const Signature& node, int input, Index axis) const override {
    return along_window(node, input, axis, window);
  }

  IntegerTerms terms;
  Window window;
  Index groups = 1;
};

// A strided axis is split into phases, within each of which neighbouring outputs read neighbours.
// Position p of the phase with remainder r holds input p · stride + r - pad_front.
struct PhasedAxis {
  explicit PhasedAxis(const WindowAxis& window)
      : axis(window), extent(window.output + (window.span() - 1) / window.stride) {
    for (Index tap = 0; tap < axis.taps; ++tap) {
      const Index remainder = tap * axis.dilation % axis.stride;
      if (tap > 0 && remainder == 0) break;  // From here on they repeat.
      remainders.push_back(remainder);
    }
  }

  [[nodiscard]] Index phases() const noexcept { return std::ssize(remainders); }
  [[nodiscard]] Index shift(Index tap) const noexcept { return tap * axis.dilation / axis.stride; }
  // The positions of a phase that hold inputs, and not padding.
  [[nodiscard]] Range inside(Index phase) const noexcept {
    const auto below = [&](Index input) {
      const Index reach = input + axis.pad_front - remainders[phase];
      return std::min(extent, ceil_div(std::max<Index>(0, reach), axis.stride));
    };
    return {below(0), below(axis.input)};
  }
  [[nodiscard]] Index input_at(Index phase, Index position) const noexcept {
    return position * axis.stride + remainders[phase] - axis.pad_front;
  }

  WindowAxis axis;
  Index extent;
  std::vector<Index> remainders;
};

class IntegerConvolutionKernel {
 public:
  IntegerConvolutionKernel(const IntegerConvolution& op, const Signature& node,
                           const Target& target, Kernel& kernel)
      : kernels_(&kernels::integer_kernels(target.kernels)),
        terms_(op.terms),
        down_(sized_for(op.window, node)[0]),
        across_(sized_for(op.window, node)[1]),
        flip_(node.in(0).dtype == DType::kUint8 ? kernels::kSignBit : 0),
        groups_(op.groups),
        items_(node.in(0).shape[0] * groups_),
        channels_(node.in(1).shape[1]),
        filters_(node.in(1).shape[0] / groups_),
        taps_(down_.axis.taps * across_.axis.taps),
        channel_words_(kernels_->words(channels_)),
        row_bytes_(kernels_->row_bytes(channel_words_ * kernels_->word_levels * taps_)) {
    const Shape staged{channel_words_, down_.phases(), across_.phases(),
                       down_.extent,   across_.extent, kernels_->word_levels};
    // The last tile may read a panel past the end.
    staged_bytes_ = round_up(static_cast<Index>(byte_size(DType::kUint8, staged)) +
                                 kernels_->panel() * kernels_->word_levels,
                             kCacheLineBytes);
    word_bytes_ = product(staged, 1, std::ssize(staged));
    positions_ = (down_.axis.output - 1) * across_.extent + across_.axis.output;
    for (Index word = 0; word < channel_words_; ++word) {
      for (Index row = 0; row < down_.axis.taps; ++row) {
        for (Index column = 0; column < across_.axis.taps; ++column) {
          word_offsets_.push_back(word * word_bytes_ +
                                  offset_of(row % down_.phases(), column % across_.phases(),
                                            down_.shift(row), across_.shift(column)));
        }
      }
    }
    const Tensor& weights = *node.constant(1);
    filter_rows_ = target.weights.packed_levels(weights, {filters_ * groups_, channels_, taps_, -1},
                                                [&] { return stage_filters(weights); });
    step_ns_ = static_cast<double>(items_) *
               (integer_product_ns((filters_ + 1) * positions_, *kernels_) *
                    static_cast<double>(std::ssize(word_offsets_) * kernels_->word_levels + 24) +
                cost::map_ns(staged_bytes_, 2));
    kernel.scratch_bytes = staged_bytes_ * std::min<Index>(items_, target.threads);
    kernel.step_ns = step_ns_;
    kernel.call_ns = cost::stream_ns(node.in(1).bytes());
    kernel.max_parts = max_parts();
  }

  // An item is one group of one image.
  void operator()(const Call& call, Index step) const noexcept {
    const int parts = cost::parts_for(step_ns_, std::min<Index>(call.threads, max_parts()));
    const Range all_positions{0, positions_};
    const Range all_filters{0, filters_};
    if (items_ >= parts) {
      return sched::run_parts(parts, [&](int part) {
        std::byte* staged = call.scratch + part * staged_bytes_;
        const Range share = share_of(items_, part, parts);
        for (Index item = share.begin; item < share.end; ++item) {
          stage(call, step, item, {0, channel_words_}, staged);
          convolve(call, step, item, all_filters, all_positions, staged);
        }
      });
    }
    for (Index item = 0; item < items_; ++item) {
      sched::run_rounds(parts, 2, [&](Index round, int part) {
        if (round == 0) {
          stage(call, step, item, share_of(channel_words_, part, parts), call.scratch);
        } else if (positions_ > std::max(filters_, 4 * parts * kernels_->panel())) {
          convolve(call, step, item, all_filters,
                   share_of(positions_, part, parts, kernels_->panel()), call.scratch);
        } else {
          convolve(call, step, item, share_of(filters_, part, parts, kTileRows), all_positions,
                   call.scratch);
        }
      });
    }
  }

 private:
  static constexpr Index kTileRows = kernels::IntegerTile::kMaxRows;
  static constexpr Index kBlock = 256;  // Positions whose inputs stay in the cache for all filters.

  [[nodiscard]] Index max_parts() const noexcept {
    return std::max({items_, filters_ / kTileRows, positions_ / kBlock});
  }

  [[nodiscard]] std::uint8_t filter_centre() const noexcept { return kernels_->centre_for(128); }

  // In bytes, within the planes of one word of channels.
  [[nodiscard]] Index offset_of(Index row_phase, Index column_phase, Index row,
                                Index column) const noexcept {
    const Index plane = row_phase * across_.phases() + column_phase;
    return ((plane * down_.extent + row) * across_.extent + column) * kernels_->word_levels;
  }

  // A staged row for each filter, then one of ones, which sums a window, and then the rows' sums.
  [[nodiscard]] Tensor stage_filters(const Tensor& weights) const {
    const Index count = filters_ * groups_;
    const Index per_word = kernels_->word_levels;
    const std::uint8_t flip = weights.dtype() == DType::kInt8 ? kernels::kSignBit : 0;
    Tensor rows(DType::kUint8, {(count + 1) * (row_bytes_ + kFloatBytes)});
    std::byte* to = rows.mutable_bytes().data();
    auto* sums = reinterpret_cast<std::int32_t*>(to + (count + 1) * row_bytes_);
    const auto* from = reinterpret_cast<const std::uint8_t*>(weights.bytes().data());
    std::vector<std::uint8_t> ordered(channel_words_ * per_word * taps_);
    for (Index filter = 0; filter <= count; ++filter) {
      const std::uint8_t centre = filter < count ? filter_centre() : 0;
      std::ranges::fill(ordered, centre);  // The channels that pad a word add nothing.
      for (Index channel = 0; channel < channels_; ++channel) {
        std::uint8_t* level = &ordered[channel / per_word * taps_ * per_word + channel % per_word];
        for (Index tap = 0; tap < taps_; ++tap)
          level[tap * per_word] = filter < count ? *from++ ^ flip : 1;
      }
      sums[filter] = kernels_->stage_row(ordered.data(), std::ssize(ordered), 0, centre,
                                         to + filter * row_bytes_);
    }
    return rows;
  }

  void stage(const Call& call, Index step, Index item, Range words,
             std::byte* staged) const noexcept {
    const Index plane = down_.axis.input * across_.axis.input;
    const Index per_word = kernels_->word_levels;
    for (Index word = words.begin; word < words.end; ++word) {
      const Index channel = word * per_word;
      const auto* x = call.in<std::uint8_t>(0, step) + (item * channels_ + channel) * plane;
      std::byte* planes = staged + word * word_bytes_;
      std::fill_n(planes, word_bytes_,
                  static_cast<std::byte>(terms_.x_zero_at(call, step) ^ flip_));
      for (Index row_phase = 0; row_phase < down_.phases(); ++row_phase) {
        const Range rows = down_.inside(row_phase);
        for (Index phase = 0; phase < across_.phases(); ++phase) {
          const Range columns = across_.inside(phase);
          for (Index row = rows.begin; row < rows.end && columns.size() > 0; ++row) {
            kernels_->interleave({.from = x + down_.input_at(row_phase, row) * across_.axis.input +
                                          across_.input_at(phase, columns.begin),
                                  .depth = std::min(per_word, channels_ - channel),
                                  .columns = columns.size(),
                                  .depth_stride = plane,
                                  .column_stride = across_.axis.stride,
                                  .flip = flip_,
                                  .to = planes + offset_of(row_phase, phase, row, columns.begin)});
          }
        }
      }
    }
  }

  void convolve(const Call& call, Index step, Index item, Range filters, Range positions,
                const std::byte* staged) const noexcept {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): each tile writes what is then read.
    alignas(kCacheLineBytes) std::array<std::int32_t, (kTileRows + 1) * kBlock> sums;
    std::int32_t* window_sums = sums.data() + kTileRows * kBlock;
    const std::byte* rows = filter_rows_->packed.bytes().data();
    const Index first_filter = item % groups_ * filters_;
    const Index tiles = ceil_div(filters.size(), kTileRows);
    for (Index first = positions.begin; first < positions.end; first += kBlock) {
      const Range block{first, std::min(first + kBlock, positions.end)};
      kernels::IntegerTile tile{.rows = rows + filters_ * groups_ * row_bytes_,
                                .row_bytes = row_bytes_,
                                .row_count = 1,
                                .columns = staged + first * kernels_->word_levels,
                                .word_offsets = word_offsets_.data(),
                                .words = std::ssize(word_offsets_),
                                .panel_bytes = kernels_->panel() * kernels_->word_levels,
                                .column_count = block.size(),
                                .sums = window_sums,
                                .sums_stride = kBlock};
      kernels_->multiply(tile);
      tile.sums = sums.data();
      for (Index i = 0; i < tiles; ++i) {
        const Range own = share_of(filters.size(), i, tiles);
        tile.rows = rows + (first_filter + filters.begin + own.begin) * row_bytes_;
        tile.row_count = own.size();
        kernels_->multiply(tile);
        for (Index r = 0; r < own.size(); ++r) {
          finish(call, step, item, filters.begin + own.begin + r, block, sums.data() + r * kBlock,
                 window_sums);
        }
      }
    }
  }

  // Writes one filter's results for a block of positions, without those between the rows.
  void finish(const Call& call, Index step, Index item, Index filter, Range block,
              const std::int32_t* sums, const std::int32_t* window_sums) const noexcept {
    const Index number = item % groups_ * filters_ + filter;
    const auto term = [&]<class T>(int input, T fallback) {
      return input < 0 ? fallback : call.in<T>(input, step)[number];
    };
    const auto* row_sums = reinterpret_cast<const std::int32_t*>(
        filter_rows_->packed.bytes().data() + (filters_ * groups_ + 1) * row_bytes_);
    const std::int32_t zero = term(terms_.zeros, std::int32_t{}) - filter_centre();
    const Index x_zero = (terms_.x_zero_at(call, step) ^ flip_ ^ kernels::kSignBit) - 128;
    const Index centred_sum = row_sums[number] - channels_ * taps_ * zero;
    kernels::SumsToResults job{.row_zero = zero,
                               .offset = static_cast<std::int32_t>(
                                   term(terms_.offsets, std::int32_t{}) - x_zero * centred_sum),
                               .scale = terms_.x_scale_at(call, step) * term(terms_.scales, 1.0F),
                               .bias = term(terms_.biases, 0.0F),
                               .gives_floats = terms_.scales >= 0};
    const Index width = across_.axis.output;
    std::byte* plane = call.out<std::byte>(0, step) +
                       (item * filters_ + filter) * down_.axis.output * width * kFloatBytes;
    for (Index row = block.begin / across_.extent; row * across_.extent < block.end; ++row) {
      const Index start = row * across_.extent;
      const Index first = std::max(start, block.begin);
      job.count = std::min(start + width, block.end) - first;
      if (job.count <= 0) continue;
      job.sums = sums + (first - block.begin);
      job.column_sums = window_sums + (first - block.begin);
      job.results = plane + (row * width + first - start) * kFloatBytes;
      kernels_->finish(job);
    }
  }

  const kernels::IntegerKernels* kernels_;
  IntegerTerms terms_;
  PhasedAxis down_;
  PhasedAxis across_;
  std::uint8_t flip_;
  Index groups_;
  Index items_;
  Index channels_;  // Of one group, as are filters_.
  Index filters_;
  Index taps_;
  Index channel_words_;
  Index row_bytes_;       // Of a staged filter.
  Index word_bytes_ = 0;  // Of the staged planes of one word of channels.
  Index staged_bytes_ = 0;
  Index positions_ = 0;
  std::vector<Index> word_offsets_;
  std::shared_ptr<const PackedWeights> filter_rows_;
  double step_ns_ = 0;
};

Kernel IntegerConvolution::compile(const Signature& node, const Target& target) const {
  Kernel kernel;
  kernel.run = each_step(IntegerConvolutionKernel(*this, node, target, kernel));
  return kernel;
}

}  // namespace

ValueId integer_convolution(Builder& b, const IntegerProduct& product, const Window& window,
                            Index groups, Dims result) {
  const TensorType weights = b.type(product.weights.levels);
  Values inputs{product.x.levels, product.weights.levels};
  IntegerConvolution op;
  op.terms = IntegerTerms::append(b, product, weights.shape[0], 0,
                                  weights.dtype == DType::kInt8 ? 128 : 0, inputs);
  op.window = window;
  op.groups = groups;
  return b.emit(op, std::move(inputs), {product.result_type(), std::move(result)});
}

}  // namespace rondel::ops
