#include "primitives/plane_convolution.h"

#include <map>

#include "primitives/cost.h"
#include "primitives/strided_copy.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

// How one axis of the input is laid out for staging.
struct StagedAxis {
  // `count` inputs from `from`, a stride apart, go to positions from `to`, a spacing apart.
  struct Phase {
    Index from;
    Index to;
    Index count;
  };
  struct Tap {
    Index phase;
    Index shift;
  };

  explicit StagedAxis(const WindowAxis& axis)
      : extent(axis.output + (axis.span() - 1) / axis.stride) {
    std::map<Index, Index> phase_of_remainder;
    for (Index tap = 0; tap < axis.taps; ++tap) {
      const Index reach = tap * axis.dilation;
      const auto [entry, added] =
          phase_of_remainder.emplace(reach % axis.stride, std::ssize(phases));
      if (added) phases.push_back(phase(axis, axis.pad_front - entry->first));
      taps.push_back({entry->second, reach / axis.stride});
    }
  }

  // Position p of the phase holds input i where p·stride = i·spacing + lead. One of the two is 1.
  [[nodiscard]] Phase phase(const WindowAxis& axis, Index lead) const {
    const Index skipped = ceil_div(std::max<Index>(0, -lead), axis.spacing);
    const Index to = ceil_div(skipped * axis.spacing + lead, axis.stride);
    const Index from = axis.spacing > 1 ? skipped : to * axis.stride - lead;
    const Index count = std::min(ceil_div(std::max<Index>(0, axis.input - from), axis.stride),
                                 ceil_div(std::max<Index>(0, extent - to), axis.spacing));
    return count > 0 ? Phase{from, to, count} : Phase{0, 0, 0};
  }

  Index extent;
  std::vector<Phase> phases;
  std::vector<Tap> taps;
};

class ConvolutionKernel {
 public:
  ConvolutionKernel(const PlaneConvolution& op, const Signature& node, const Target& target,
                    Kernel& kernel)
      : kernels_(&target.kernels),
        activation_(op.activation),
        window_(op.window),
        down_(window_[0]),
        across_(window_[1]),
        has_bias_(node.inputs() > 2),
        groups_(op.groups),
        items_(node.in(0).shape[0] * groups_),
        channels_(node.in(1).shape[1]),
        filters_(node.in(1).shape[0] / groups_),
        positions_((window_[0].output - 1) * across_.extent + window_[1].output) {
    const Index lanes = kernels_->lanes;
    const auto untouched = [](const WindowAxis& axis, const StagedAxis& staged) {
      return axis.stride == 1 && axis.spacing == 1 && axis.pad_front == 0 &&
             staged.extent == axis.input;
    };
    stages_ =
        positions_ < lanes || !untouched(window_[0], down_) || !untouched(window_[1], across_);
    drops_ = positions_ < lanes || positions_ != output_floats();
    positions_ = std::max(positions_, lanes);
    const Shape staged{channels_, std::ssize(down_.phases), std::ssize(across_.phases),
                       down_.extent, across_.extent};
    const Index staged_floats =
        static_cast<Index>(byte_size(DType::kFloat32, staged)) / kFloatBytes;
    channel_floats_ = product(staged, 1, 5);
    for (Index channel = 0; channel < channels_; ++channel) {
      for (const StagedAxis::Tap& row : down_.taps) {
        for (const StagedAxis::Tap& column : across_.taps) {
          offsets_.push_back(channel * channel_floats_ + plane_offset(row.phase, column.phase) +
                             row.shift * across_.extent + column.shift);
        }
      }
    }
    staged_floats_ = stages_ ? round_up(staged_floats + lanes, 16) : 0;
    scratch_floats_ = staged_floats_ + (drops_ ? round_up(filters_ * positions_, 16) : 0);
    kernel.scratch_bytes =
        scratch_floats_ * kFloatBytes * (items_ >= target.threads ? target.threads : items_);
    step_ns_ = static_cast<double>(items_) *
               (cost::multiply_add_ns(filters_ * positions_, lanes) *
                    static_cast<double>(offsets_.size() + 4) * (filters_ < 4 ? 2.5 : 1.1) +
                cost::map_ns(scratch_floats_, 4));
    kernel.step_ns = step_ns_;
    kernel.call_ns = cost::stream_ns(node.in(1).bytes());
    kernel.max_parts = std::max(items_, filters_ / kTileFilters);
  }

  void operator()(const Call& call) const noexcept {
    const int parts = cost::parts_for(
        step_ns_, std::min<Index>(call.threads, std::max(items_, filters_ / kTileFilters)));
    if (items_ >= parts) return divide_items(call, parts);
    for (Index step = 0; step < call.steps; ++step) {
      for (Index item = 0; item < items_; ++item) divide_filters(call, step, item, parts);
    }
  }

 private:
  static constexpr Index kTileFilters = 4;

  [[nodiscard]] Index input_floats() const noexcept { return window_[0].input * window_[1].input; }
  [[nodiscard]] Index output_floats() const noexcept {
    return window_[0].output * window_[1].output;
  }
  [[nodiscard]] Index plane_offset(Index row_phase, Index column_phase) const noexcept {
    return (row_phase * std::ssize(across_.phases) + column_phase) * down_.extent * across_.extent;
  }

  // An item is one group of one image.
  void divide_items(const Call& call, int parts) const noexcept {
    sched::run_parts(parts, [&](int part) {
      float* scratch = call.scratch_floats() + part * scratch_floats_;
      std::fill_n(scratch, staged_floats_, 0.0F);  // The padding, which staging never overwrites.
      const Range share = share_of(items_, part, parts);
      for (Index step = 0; step < call.steps; ++step) {
        for (Index item = share.begin, group = item % groups_; item < share.end; ++item) {
          stage(call, step, item, {0, channels_}, scratch);
          convolve(call, step, item, group, {0, filters_}, scratch);
          if (++group == groups_) group = 0;
        }
      }
    });
  }

  void divide_filters(const Call& call, Index step, Index item, int parts) const noexcept {
    float* scratch = call.scratch_floats();
    sched::run_rounds(parts, stages_ ? 2 : 1, [&](Index round, int part) {
      if (stages_ && round == 0) {
        const Range share = share_of(channels_, part, parts);
        std::fill(scratch + share.begin * channel_floats_,
                  scratch + (part + 1 == parts ? staged_floats_ : share.end * channel_floats_),
                  0.0F);
        stage(call, step, item, share, scratch);
      } else {
        convolve(call, step, item, item % groups_, share_of(filters_, part, parts, kTileFilters),
                 scratch);
      }
    });
  }

  void stage(const Call& call, Index step, Index item, Range channels,
             float* staged) const noexcept {
    if (!stages_) return;
    const auto& [height, width] = window_;
    const Index from_row = height.stride * width.input;
    const Index to_row = height.spacing * across_.extent;
    for (Index channel = channels.begin; channel < channels.end; ++channel) {
      const float* x = call.in<float>(0, step) + (item * channels_ + channel) * input_floats();
      float* plane = staged + channel * channel_floats_;
      for (const StagedAxis::Phase& rows : down_.phases) {
        for (const StagedAxis::Phase& columns : across_.phases) {
          const float* from = x + rows.from * width.input + columns.from;
          float* to = plane + rows.to * across_.extent + columns.to;
          if (width.stride == 1 && width.spacing == 1) {
            kernels_->unary({}, {from, from_row}, {to, to_row}, rows.count, columns.count);
          } else {
            copy_plane(from, from_row, width.stride, to, to_row, width.spacing, rows.count,
                       columns.count);
          }
          plane += down_.extent * across_.extent;
        }
      }
    }
  }

  void convolve(const Call& call, Index step, Index item, Index group, Range filters,
                float* scratch) const noexcept {
    if (filters.size() == 0) return;
    const Index first = group * filters_ + filters.begin;
    const Index taps = std::ssize(offsets_);
    float* y = call.out<float>(0, step) + (item * filters_ + filters.begin) * output_floats();
    float* wide = drops_ ? scratch + staged_floats_ + filters.begin * positions_ : y;
    kernels_->correlate(
        {.x = stages_ ? scratch : call.in<float>(0, step) + item * channels_ * input_floats(),
         .offsets = offsets_.data(),
         .weights = call.in<float>(1, step) + first * taps,
         .bias = has_bias_ ? call.in<float>(2, step) + first : nullptr,
         .y = {wide, positions_},
         .filters = filters.size(),
         .taps = taps,
         .positions = positions_});
    if (drops_) {
      for (Index filter = 0; filter < filters.size(); ++filter) {
        kernels_->unary(activation_, {wide + filter * positions_, across_.extent},
                        {y + filter * output_floats(), window_[1].output}, window_[0].output,
                        window_[1].output);
      }
    } else if (activation_.kind != kernels::UnaryKind::kIdentity) {
      kernels_->unary(activation_, {y, 0}, {y, 0}, 1, filters.size() * positions_);
    }
  }

  const kernels::Kernels* kernels_;
  kernels::Unary activation_;
  Window window_;
  StagedAxis down_;
  StagedAxis across_;
  bool has_bias_;
  bool stages_ = false;
  bool drops_ = false;
  Index groups_;
  Index items_;
  Index channels_;  // Of one group, as are filters_.
  Index filters_;
  Index positions_;
  Index channel_floats_ = 0;
  Index staged_floats_ = 0;
  Index scratch_floats_ = 0;  // Of one thread.
  std::vector<Index> offsets_;
  double step_ns_ = 0;
};

}  // namespace

Kernel PlaneConvolution::compile(const Signature& node, const Target& target) const {
  Kernel kernel;
  kernel.run = ConvolutionKernel(*this, node, target, kernel);
  return kernel;
}

}  // namespace rondel::ops
