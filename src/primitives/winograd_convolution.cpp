// 3x3 convolution by Winograd's F(4x4, 3x3). A block of tiles is transformed, goes through 36
// matrix products from channels to filters, and is transformed back, all while it is in cache.
#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "primitives/convolution_kernels.h"
#include "primitives/cost.h"
#include "primitives/weight_cache.h"
#include "sched/gang.h"

namespace rondel::ops {
namespace {

namespace winograd = kernels::winograd;

// Evaluates three taps at each point. The scale undoes that of the kernel's transform of the input.
constexpr std::array<std::array<float, 3>, winograd::kPoints> kTapsToPoints = [] {
  const double near = winograd::kNear;
  const double far = winograd::kFar;
  const auto at = [](double point, double scale) {
    return std::array{static_cast<float>(1 / scale), static_cast<float>(point / scale),
                      static_cast<float>(point * point / scale)};
  };
  const double near_scale = 2 * near * near * (near * near - far * far);
  const double far_scale = 2 * far * far * (far * far - near * near);
  return std::array{at(0, near * near * far * far),
                    at(near, near_scale),
                    at(-near, near_scale),
                    at(far, far_scale),
                    at(-far, far_scale),
                    std::array{0.F, 0.F, 1.F}};
}();

// From [filters, channels, 3, 3] to 36 packed matrices of [channels, filters].
void transform_filters(const float* weights, const kernels::WeightLayout& layout,
                       const kernels::Kernels& table, float* transformed) {
  const Index floats = packed_floats(layout, table.panel());
  std::vector<float> taps(9 * floats);
  for (Index tap = 0; tap < 9; ++tap)
    kernels::pack_weights(weights + tap, layout, table, taps.data() + tap * floats);
  std::array<float, winograd::kProducts * 9> mixing{};
  std::array<Index, 9> offsets{};
  for (Index i = 0; i < std::ssize(mixing); ++i) {
    const Index element = i / 9;
    const Index tap = i % 9;
    mixing[i] = kTapsToPoints[element / winograd::kPoints][tap / 3] *
                kTapsToPoints[element % winograd::kPoints][tap % 3];
    offsets[tap] = tap * floats;
  }
  table.correlate({.x = taps.data(),
                   .offsets = offsets.data(),
                   .weights = mixing.data(),
                   .y = {transformed, floats},
                   .filters = winograd::kProducts,
                   .taps = 9,
                   .positions = floats,
                   .weight_stride = 9});
}

class WinogradConvolution {
 public:
  WinogradConvolution(const ConvolutionShape& shape, const kernels::Kernels& table)
      : kernels_(&table),
        shape_(shape),
        layout_{shape.channels, shape.filters, 9, 9 * shape.channels},
        tiles_down_(ceil_div(shape.window[0].output, winograd::kTile)),
        tiles_across_(ceil_div(shape.window[1].output, winograd::kTile)),
        channel_floats_(round_up(shape.channels, table.lanes)),
        filter_floats_(std::min(round_up(shape.filters, table.panel()), kBlockFilters)),
        block_tiles_(std::min(tiles(), std::clamp<Index>(kBlockFloats / winograd::kProducts /
                                                             (channel_floats_ + filter_floats_),
                                                         30, 60))) {}

  [[nodiscard]] Index tiles() const noexcept { return shape_.images * tiles_down_ * tiles_across_; }
  [[nodiscard]] Index weight_floats() const noexcept {
    return winograd::kProducts * packed_floats(layout_, kernels_->panel());
  }
  [[nodiscard]] Index thread_floats() const noexcept {
    return winograd::kProducts * (element_stride(channel_floats_) + element_stride(filter_floats_));
  }

  // The transforms of a plane cost about as much as multiplying it by 12 more.
  [[nodiscard]] double image_ns() const noexcept {
    const Index products =
        weight_floats() + 12 * winograd::kProducts * (channel_floats_ + shape_.filters);
    return 1.15 * cost::multiply_add_ns(tiles_down_ * tiles_across_ * products, kernels_->lanes);
  }

  void take_weights(const Tensor& weights, WeightCache& cache) {
    weights_ =
        cache.derived(weights, {WeightCache::kWinograd, shape_.channels, kernels_->panel()},
                      weight_floats(), [&](float* to) {
                        transform_filters(weights.values<float>().data(), layout_, *kernels_, to);
                      });
  }

  // False if an output was not finite.
  [[nodiscard]] bool run(const Call& call, Index step, Range share, float* scratch) const noexcept {
    const Index blocks = ceil_div(share.size(), block_tiles_);
    bool is_finite = true;
    for (Index i = 0; i < blocks; ++i) {
      const Range block = share_of(share.size(), i, blocks);
      is_finite &=
          run_block(call, step, {share.begin + block.begin, share.begin + block.end}, scratch);
    }
    return is_finite;
  }

 private:
  static constexpr Index kBlockFilters = 64;
  static constexpr Index kBlockFloats = Index{80} * 1024;

  // The odd line keeps a tile's 36 elements from sharing a set of the cache.
  [[nodiscard]] Index element_stride(Index tile_floats) const noexcept {
    return round_up(block_tiles_ * tile_floats, 32) + 16;
  }

  // Calls f(image, row, column, count, tiles before) for the tiles of a block that are in one row.
  template <class F>
  void for_each_row(Range block, const F& f) const noexcept {
    for (Index tile = block.begin; tile < block.end;) {
      const Index row = tile / tiles_across_;
      const Index column = tile % tiles_across_;
      const Index count = std::min(tiles_across_ - column, block.end - tile);
      f(row / tiles_down_, row % tiles_down_, column, count, tile - block.begin);
      tile += count;
    }
  }

  bool run_block(const Call& call, Index step, Range block, float* inputs) const noexcept {
    const Index input_stride = element_stride(channel_floats_);
    const Index sum_stride = element_stride(filter_floats_);
    float* sums = inputs + winograd::kProducts * input_stride;
    for_each_row(block, [&](Index image, Index row, Index column, Index count, Index before) {
      const auto& [down, across] = shape_.window;
      kernels_->winograd_input(
          call.in<float>(0, step) + image * shape_.channels * shape_.input_floats(),
          {shape_.channels, down.input, across.input, row * winograd::kTile - down.pad_front,
           column * winograd::kTile - across.pad_front, count, inputs + before * channel_floats_,
           input_stride, channel_floats_});
    });
    const float* weights = weights_->packed.values<float>().data();
    const Index matrix_floats = packed_floats(layout_, kernels_->panel());
    const Index side = shape_.pools ? winograd::kTile / 2 : winograd::kTile;
    bool is_finite = true;
    for (Index first = 0; first < shape_.filters; first += kBlockFilters) {
      const Index filters = std::min(kBlockFilters, shape_.filters - first);
      for (Index element = 0; element < winograd::kProducts; ++element) {
        kernels_->gemm({.a = {inputs + element * input_stride, channel_floats_},
                        .weights = weights + element * matrix_floats + first * shape_.channels,
                        .c = {sums + element * sum_stride, filter_floats_},
                        .rows = block.size(),
                        .depth = shape_.channels,
                        .columns = {0, round_up(filters, kernels_->panel())}});
      }
      const kernels::Epilogue epilogue{shape_.has_bias ? call.in<float>(2, step) + first : nullptr,
                                       shape_.activation, shape_.pools};
      for_each_row(block, [&](Index image, Index row, Index column, Index count, Index before) {
        is_finite &= kernels_->winograd_output(
            {filters, shape_.result_extent(0), shape_.result_extent(1), row * side, column * side,
             count, sums + before * filter_floats_, sum_stride, filter_floats_},
            epilogue,
            call.out<float>(0, step) + (image * shape_.filters + first) * shape_.result_floats());
      });
    }
    return is_finite;
  }

  const kernels::Kernels* kernels_;
  ConvolutionShape shape_;
  kernels::WeightLayout layout_;  // Of one tap.
  Index tiles_down_;
  Index tiles_across_;
  Index channel_floats_;  // Of one element of one tile, as are filter_floats_.
  Index filter_floats_;
  Index block_tiles_;
  std::shared_ptr<const PackedWeights> weights_;
};

}  // namespace

std::optional<Kernel> winograd_convolution(const ConvolutionShape& shape, const Signature& node,
                                           const Target& target) {
  // The transformed weights are four times as large, and past this they come from main memory.
  constexpr Index kMaxFilterPairs = Index{256} * 512;
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.taps == 3 && axis.stride * axis.dilation * axis.spacing == 1;
  };
  const Tensor* weights = node.constant(1);
  const Index pairs = shape.channels * shape.filters;
  if (weights == nullptr || shape.groups != 1 || !std::ranges::all_of(shape.window, is_plain) ||
      pairs == 0 || pairs > kMaxFilterPairs) {
    return std::nullopt;
  }
  WinogradConvolution work(shape, target.kernels);
  const double fetch_ns = cost::stream_ns(work.weight_floats() * kFloatBytes);
  const Index positions = shape.window[0].output * (shape.window[1].output + 2);
  if (work.image_ns() + fetch_ns >
      cost::multiply_add_ns(9 * pairs * positions, target.kernels.lanes))
    return std::nullopt;
  work.take_weights(*weights, target.weights);

  Kernel direct = direct_convolution(shape, node, target);
  const double step_ns = work.image_ns() * static_cast<double>(shape.images);
  const Index useful_parts = ceil_div(work.tiles(), 6);
  const int max_parts = cost::parts_for(step_ns, std::min<Index>(target.threads, useful_parts));
  const auto run = [work, max_parts, by_definition = std::move(direct.run), inputs = node.inputs()](
                       const Call& call, Index step) {
    const int parts = std::min(call.threads, max_parts);
    std::atomic<bool> is_finite = true;
    sched::run_parts(parts, [&](int part) {
      // Relaxed: run_parts() orders this before the load below.
      if (!work.run(call, step, share_of(work.tiles(), part, parts),
                    call.scratch_floats() + part * work.thread_floats()))
        is_finite.store(false, std::memory_order_relaxed);
    });
    if (is_finite.load(std::memory_order_relaxed)) return;
    // An infinity or a NaN has spread over its tile, but must reach only the outputs that read it.
    std::array<Operand, 4> own{};
    for (int i = 0; i <= inputs; ++i) {
      own[i] = i < inputs ? call.inputs[i] : call.outputs[0];
      own[i].data += step * own[i].step_bytes;
    }
    by_definition({.inputs = own.data(),
                   .outputs = own.data() + inputs,
                   .scratch = call.scratch,
                   .threads = call.threads});
  };
  return Kernel{.run = each_step(run),
                .scratch_bytes =
                    std::max(direct.scratch_bytes, max_parts * work.thread_floats() * kFloatBytes),
                .step_ns = step_ns,
                .call_ns = fetch_ns,
                .max_parts = useful_parts};
}

}  // namespace rondel::ops
