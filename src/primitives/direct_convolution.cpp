// Convolution by its definition, with vectors along the output's positions.
//
// The output is made in tiles that stay in cache. A tile's inputs are staged as padded planes, one
// for each channel and phase. The planes are then treated as flat, and the sums that fall in the
// padding are dropped. Nothing is staged or dropped where nothing needs to be.
#include <algorithm>
#include <memory>

#include "primitives/convolution_kernels.h"
#include "primitives/cost.h"
#include "primitives/staged_axis.h"
#include "primitives/strided_copy.h"
#include "primitives/weight_cache.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

class DirectConvolution {
 public:
  DirectConvolution(const ConvolutionShape& shape, const Signature& node, const Target& target,
                    Kernel& kernel)
      : kernels_(&target.kernels),
        shape_(shape),
        down_(shape.window[0]),
        across_(shape.window[1]),
        items_(shape.images * shape.groups),
        filter_blocks_(ceil_div(shape.filters, kBlockFilters)),
        output_phases_(down_.output_phases * across_.output_phases),
        filter_floats_(shape.channels * std::ssize(down_.taps) * std::ssize(across_.taps)),
        is_transposed_(down_.window.spacing * across_.window.spacing > 1) {
    cut_tiles();
    lay_out_scratch();
    list_offsets();
    const Index positions = down_.positions * round_up(across_.positions, 4) + kernels_->lanes;
    const double efficiency = shape.filters * output_phases_ < kBlockFilters ? 2.5 : 1.1;
    step_ns_ = static_cast<double>(items_) *
               (cost::multiply_add_ns(shape.filters * positions, kernels_->lanes) *
                    static_cast<double>(filter_floats_ + 4 * output_phases_) * efficiency +
                cost::map_ns(tiles() * thread_floats_, 4));
    max_parts_ = cost::parts_for(step_ns_, std::min<Index>(target.threads, units()));
    kernel.scratch_bytes = max_parts_ * thread_floats_ * kFloatBytes;
    kernel.step_ns = step_ns_;
    kernel.call_ns = cost::stream_ns(node.in(1).bytes());
    kernel.max_parts = units();
    if (!is_transposed_) return;
    const Index floats = shape.groups * shape.filters * filter_floats_;
    if (const Tensor* weights = node.constant(1)) {
      constant_ = target.weights.derived(*weights, sorting_key(), floats, [&](float* sorted) {
        sort_weights(weights->values<float>().data(), sorted);
      });
    } else {
      kernel.scratch_bytes += floats * kFloatBytes;
    }
  }

  void operator()(const Call& call) const noexcept {
    const bool sorts = is_transposed_ && !constant_;
    const Index steps = sorts && call.inputs[1].step_bytes != 0 ? 1 : call.steps;
    const int parts = std::min(call.threads, max_parts_);
    for (Index first = 0; first < call.steps; first += steps) {
      const float* sorted = constant_ ? constant_->packed.values<float>().data() : nullptr;
      if (sorts) {
        float* room = call.scratch_floats() + max_parts_ * thread_floats_;
        sort_weights(call.in<float>(1, first), room);
        sorted = room;
      }
      sched::run_parts(parts, [&](int part) {
        run_units(call, {first, first + steps},
                  parts == 1 ? Range{0, units()} : share_of(units(), part, parts), sorted,
                  call.scratch_floats() + part * thread_floats_);
      });
    }
  }

 private:
  static constexpr Index kBlockFilters = 4;  // The height of the kernel's register tile.

  // Some filters of one group of one image, on one tile.
  struct Piece {
    Index row_tile;
    Index column_tile;
    Range filters;
    const float* x;  // These are at the group's first channel or filter.
    const float* weights;
    const float* bias;
    float* y;
  };

  [[nodiscard]] Index tiles() const noexcept {
    return std::ssize(down_.tiles) * std::ssize(across_.tiles);
  }
  // What threads divide: for each tile, for each group of each image, the blocks of filters.
  [[nodiscard]] Index units() const noexcept { return tiles() * items_ * filter_blocks_; }
  [[nodiscard]] Index flat_length(Index rows, Index columns) const noexcept {
    return (rows - 1) * pitch_ + columns;
  }

  void cut_tiles() {
    constexpr Index kCachedFloats = Index{48} * 1024;
    const Index position_floats = shape_.channels * down_.input_phases() * across_.input_phases() +
                                  shape_.filters * output_phases_;
    const Index wanted =
        std::clamp<Index>(kCachedFloats / position_floats, down_.positions > 1 ? 768 : 384, 4096);
    across_.cut(std::max(wanted, 4 * across_.halo), 6 * kernels_->lanes);
    down_.cut(std::max({Index{1}, wanted / (across_.longest + across_.halo), down_.halo}),
              shape_.pools ? 2 : 1);
  }

  void lay_out_scratch() {
    const Index lanes = kernels_->lanes;
    const bool has_whole_rows = across_.tiles.size() == 1 || down_.longest == 1;
    pitch_ = across_.window.input;
    stages_ = !down_.is_in_place() || !across_.is_in_place() || !has_whole_rows ||
              flat_length(down_.shortest, across_.shortest) < lanes;
    channel_floats_ = shape_.input_floats();
    if (stages_) {
      pitch_ = across_.longest + across_.halo;
      const Shape staged{shape_.channels, down_.input_phases(), across_.input_phases(),
                         down_.longest + down_.halo, pitch_};
      const auto bytes = static_cast<Index>(byte_size(DType::kFloat32, staged));
      staged_floats_ = round_up(bytes / kFloatBytes + lanes, 16);
      phase_floats_ = product(staged, 3, 5);
      channel_floats_ = product(staged, 1, 5);
    }
    const bool is_dense = down_.longest == 1 || pitch_ == across_.window.output;
    drops_ = is_transposed_ || shape_.pools || !is_dense || !has_whole_rows ||
             flat_length(down_.shortest, across_.shortest) < lanes;
    // The odd vector keeps the planes of sums from sharing a set of the cache.
    sum_floats_ = round_up(flat_length(down_.longest, across_.longest), 32) + 16;
    const auto sum_bytes = static_cast<Index>(
        byte_size(DType::kFloat32, Shape{shape_.filters, output_phases_, sum_floats_}));
    thread_floats_ = staged_floats_ + (drops_ ? sum_bytes / kFloatBytes : 0);
  }

  // For each pair of groups, where its taps read.
  void list_offsets() {
    for (const StagedAxis::Group& rows : down_.groups) {
      for (const StagedAxis::Group& columns : across_.groups) {
        const Index first = std::ssize(offsets_);
        const Index taps = rows.taps * columns.taps;
        offsets_.resize(first + shape_.channels * taps);
        for (Index i = 0; i < taps && shape_.channels > 0; ++i) {
          const StagedAxis::Tap& row = down_.taps[rows.first_tap + i / columns.taps];
          const StagedAxis::Tap& column = across_.taps[columns.first_tap + i % columns.taps];
          offsets_[first + i] =
              (row.input_phase * across_.input_phases() + column.input_phase) * phase_floats_ +
              row.shift * pitch_ + column.shift;
        }
        for (Index i = first + taps; i < std::ssize(offsets_); ++i)
          offsets_[i] = offsets_[i - taps] + channel_floats_;
      }
    }
  }

  [[nodiscard]] WeightCache::Key sorting_key() const {
    WeightCache::Key key{WeightCache::kSortedByPhase, shape_.channels};
    for (const StagedAxis* axis : {&down_, &across_}) {
      const WindowAxis& w = axis->window;
      key.insert(key.end(), {w.taps, w.dilation, w.spacing, w.pad_front, axis->output_phases});
    }
    return key;
  }

  // To [filter, row phase, column phase, channel, the taps of those phases].
  void sort_weights(const float* weights, float* sorted) const noexcept {
    const Index width = across_.window.taps;
    const Index plane = down_.window.taps * width;
    for (Index filter = 0; filter < shape_.groups * shape_.filters; ++filter) {
      for_each_row_phase([&](const StagedAxis::Group& rows, Index row_phase,
                             const StagedAxis::Group& columns, const Index* /*offsets*/) {
        const StagedAxis::Tap* row_taps = down_.taps.data() + rows.first_tap_of(row_phase);
        for (Index phase = columns.phases.begin; phase < columns.phases.end; ++phase) {
          const StagedAxis::Tap* column_taps = across_.taps.data() + columns.first_tap_of(phase);
          float* to =
              sorted + filter * filter_floats_ + weight_offset(rows, row_phase, columns, phase);
          for (Index channel = 0; channel < shape_.channels; ++channel) {
            const float* from = weights + (filter * shape_.channels + channel) * plane;
            for (Index r = 0; r < rows.taps; ++r) {
              for (Index c = 0; c < columns.taps; ++c)
                *to++ = from[row_taps[r].number * width + column_taps[c].number];
            }
          }
        }
      });
    }
  }

  [[nodiscard]] Index weight_offset(const StagedAxis::Group& rows, Index row_phase,
                                    const StagedAxis::Group& columns,
                                    Index column_phase) const noexcept {
    return shape_.channels * (rows.first_tap_of(row_phase) * std::ssize(across_.taps) +
                              rows.taps * columns.first_tap_of(column_phase));
  }

  // Calls f(group of rows, one of its phases, group of columns, their offsets).
  template <class F>
  void for_each_row_phase(const F& f) const noexcept {
    const Index* offsets = offsets_.data();
    for (const StagedAxis::Group& rows : down_.groups) {
      for (const StagedAxis::Group& columns : across_.groups) {
        for (Index phase = rows.phases.begin; phase < rows.phases.end; ++phase)
          f(rows, phase, columns, offsets);
        offsets += shape_.channels * rows.taps * columns.taps;
      }
    }
  }

  void run_units(const Call& call, Range steps, Range share, const float* sorted,
                 float* scratch) const noexcept {
    const Index tile_units = items_ * filter_blocks_;
    for (Index tile = share.begin / tile_units; tile * tile_units < share.end; ++tile) {
      std::fill_n(scratch, staged_floats_, 0.0F);  // The padding, which staging never overwrites.
      const Index begin = std::max<Index>(0, share.begin - tile * tile_units);
      const Index end = std::min(tile_units, share.end - tile * tile_units);
      const Index row_tile = tile / std::ssize(across_.tiles);
      const Index first_item = begin / filter_blocks_;
      const Index first_group = first_item % shape_.groups;
      for (Index step = steps.begin; step < steps.end; ++step) {
        const float* weights = sorted != nullptr ? sorted : call.in<float>(1, step);
        for (Index item = first_item, group = first_group; item * filter_blocks_ < end; ++item) {
          const Index at = item * filter_blocks_;
          run_piece({row_tile,
                     tile - row_tile * std::ssize(across_.tiles),
                     {std::max<Index>(0, begin - at) * kBlockFilters,
                      std::min(shape_.filters, (end - at) * kBlockFilters)},
                     call.in<float>(0, step) + item * shape_.channels * shape_.input_floats(),
                     weights + group * shape_.filters * filter_floats_,
                     shape_.has_bias ? call.in<float>(2, step) + group * shape_.filters : nullptr,
                     call.out<float>(0, step) + item * shape_.filters * shape_.result_floats()},
                    scratch);
          if (++group == shape_.groups) group = 0;
        }
      }
    }
  }

  void run_piece(const Piece& piece, float* scratch) const noexcept {
    const Range rows = down_.tiles[piece.row_tile];
    const Range columns = across_.tiles[piece.column_tile];
    if (stages_) stage(piece, scratch);
    const float* x = stages_ ? scratch : piece.x + rows.begin * pitch_ + columns.begin;
    const Index length = std::max(flat_length(rows.size(), columns.size()), kernels_->lanes);
    float* y = piece.y + piece.filters.begin * shape_.result_floats();
    const Index corner = rows.begin * across_.window.output + columns.begin;
    const kernels::Out sums = drops_ ? kernels::Out{scratch + staged_floats_, sum_floats_}
                                     : kernels::Out{y + corner, shape_.result_floats()};
    multiply(piece, x, length, sums);
    const Index filters = piece.filters.size();
    if (drops_ && !is_transposed_ && !shape_.pools) {
      copy_planes(shape_.activation, {sums.data, pitch_}, sum_floats_,
                  {y + corner, across_.window.output}, shape_.result_floats(), filters, rows.size(),
                  columns.size());
      return;
    }
    if (shape_.activation.kind != kernels::UnaryKind::kIdentity) {
      kernels_->unary(shape_.activation, {sums.data, sums.stride}, sums, filters * output_phases_,
                      length);
    }
    for (Index filter = 0; filter < filters && drops_; ++filter, y += shape_.result_floats()) {
      const float* own = sums.data + filter * output_phases_ * sum_floats_;
      if (is_transposed_) {
        interleave_phases(own, rows, columns, y);
      } else {
        const Index width = shape_.result_extent(1);
        kernels_->max_of_squares({own, pitch_},
                                 {y + rows.begin / 2 * width + columns.begin / 2, width},
                                 rows.size() / 2, columns.size() / 2);
      }
    }
  }

  // Planes of a single row go through the kernel together.
  void copy_planes(const kernels::Unary& f, kernels::In x, Index x_plane, kernels::Out y,
                   Index y_plane, Index planes, Index rows, Index columns) const noexcept {
    if (rows == 1) return kernels_->unary(f, {x.data, x_plane}, {y.data, y_plane}, planes, columns);
    for (Index i = 0; i < planes; ++i) {
      kernels_->unary(f, {x.data + i * x_plane, x.stride}, {y.data + i * y_plane, y.stride}, rows,
                      columns);
    }
  }

  void stage(const Piece& piece, float* staged) const noexcept {
    const WindowAxis& width = across_.window;
    const Index from_row = down_.window.stride * width.input;
    for (Index r = 0; r < down_.input_phases(); ++r) {
      const StagedAxis::Copy& rows = down_.copies[piece.row_tile * down_.input_phases() + r];
      for (Index c = 0; c < across_.input_phases(); ++c, staged += phase_floats_) {
        const StagedAxis::Copy& columns =
            across_.copies[piece.column_tile * across_.input_phases() + c];
        if (rows.count * columns.count * shape_.channels == 0) continue;
        const float* from = piece.x + rows.from * width.input + columns.from;
        float* to = staged + rows.to * pitch_ + columns.to;
        if (width.stride == 1) {
          copy_planes({}, {from, from_row}, shape_.input_floats(), {to, pitch_}, channel_floats_,
                      shape_.channels, rows.count, columns.count);
          continue;
        }
        for (Index i = 0; i < shape_.channels; ++i) {
          copy_plane(from + i * shape_.input_floats(), from_row, width.stride,
                     to + i * channel_floats_, pitch_, 1, rows.count, columns.count);
        }
      }
    }
  }

  // `sums` has a row for each filter and output phase. The kernel shares its loads among filters,
  // or among the phases of one filter where there are more of those.
  void multiply(const Piece& piece, const float* x, Index length,
                kernels::Out sums) const noexcept {
    const Index filters = piece.filters.size();
    for_each_row_phase([&](const StagedAxis::Group& rows, Index row_phase,
                           const StagedAxis::Group& columns, const Index* offsets) {
      const Index taps = shape_.channels * rows.taps * columns.taps;
      const Index phases = columns.phases.size();
      const bool by_phases = filters < kBlockFilters && phases > filters;
      for (Index i = 0; i < (by_phases ? filters : phases); ++i) {
        const Index filter = piece.filters.begin + (by_phases ? i : 0);
        const Index phase = columns.phases.begin + (by_phases ? 0 : i);
        const Index sum_row =
            (by_phases ? i * output_phases_ : 0) + row_phase * across_.output_phases + phase;
        kernels_->correlate({.x = x,
                             .offsets = offsets,
                             .weights = piece.weights + filter * filter_floats_ +
                                        weight_offset(rows, row_phase, columns, phase),
                             .bias = piece.bias != nullptr ? piece.bias + filter : nullptr,
                             .y = {sums.data + sum_row * sums.stride,
                                   (by_phases ? 1 : output_phases_) * sums.stride},
                             .filters = by_phases ? phases : filters,
                             .taps = taps,
                             .positions = length,
                             .weight_stride = by_phases ? taps : filter_floats_,
                             .bias_stride = by_phases ? 0 : 1});
      }
    });
  }

  // Writes one filter's sums to their places in its plane. The last position may lack some phases.
  void interleave_phases(const float* sums, Range rows, Range columns, float* y) const noexcept {
    const auto& [down, across] = shape_.window;
    const bool is_ragged = columns.end * across.spacing > across.output;
    const Index whole = columns.size() - (is_ragged ? 1 : 0);
    for (Index phase = 0; phase < down_.output_phases; ++phase) {
      const Index top = rows.begin * down.spacing + phase;
      const Index count =
          rows.size() - ((rows.end - 1) * down.spacing + phase < down.output ? 0 : 1);
      if (count == 0) continue;
      const float* from = sums + phase * across_.output_phases * sum_floats_;
      float* to = y + top * across.output + columns.begin * across.spacing;
      const Index next_row = down.spacing * across.output;
      if (across.spacing == 1) {
        kernels_->unary({}, {from, pitch_}, {to, next_row}, count, whole);
        continue;
      }
      kernels_->transpose({{from, sum_floats_},
                           {to, across.spacing},
                           across_.output_phases,
                           whole,
                           count,
                           pitch_,
                           next_row});
      if (is_ragged) {
        copy_plane(from + whole, pitch_, sum_floats_, to + whole * across.spacing, next_row, 1,
                   count, across.output - (columns.end - 1) * across.spacing);
      }
    }
  }

  const kernels::Kernels* kernels_;
  ConvolutionShape shape_;
  StagedAxis down_;
  StagedAxis across_;
  Index items_;  // Groups of all the images.
  Index filter_blocks_;
  Index output_phases_;
  Index filter_floats_;
  bool is_transposed_;
  bool stages_ = false;
  bool drops_ = false;
  Index pitch_ = 0;  // These three are strides of the staged planes, or else of the input.
  Index phase_floats_ = 0;
  Index channel_floats_ = 0;
  Index staged_floats_ = 0;
  Index sum_floats_ = 0;  // Of one filter and output phase.
  Index thread_floats_ = 0;
  std::vector<Index> offsets_;
  std::shared_ptr<const PackedWeights> constant_;
  double step_ns_ = 0;
  int max_parts_ = 1;
};

}  // namespace

Kernel direct_convolution(const ConvolutionShape& shape, const Signature& node,
                          const Target& target) {
  Kernel kernel;
  kernel.run = [work = std::make_shared<const DirectConvolution>(shape, node, target, kernel)](
                   const Call& call) { (*work)(call); };
  return kernel;
}

}  // namespace rondel::ops
