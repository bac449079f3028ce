#include "cuda/host_kernels.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include "base/fail.h"
#include "cuda/kernels.h"

namespace rondel::cuda {
namespace {

constexpr int kMaxStepBlocks = 65535;

[[noreturn]] void fail_illegal_address() {
  fail(ErrorCode::kOperatorFailed, "cudaErrorIllegalAddress: a kernel left its operand");
}

struct HostWarp {
  template <class F>
  static void each_team(int width, const F& f) {
    for (int team = 0; team < kWarpLanes / width; ++team) f(team);
  }

  template <class F>
  static void each(const F& f, int width = kWarpLanes) {
    for (int lane = 0; lane < width; ++lane) f(lane);
  }

  // In the order of the GPU's shuffles.
  template <class F, class Join>
  static auto fold(const F& f, const Join& join, int width = kWarpLanes) {
    using Result = decltype(f(0));
    Result lanes[kWarpLanes];
    lanes[0] = f(0);
    for (int lane = 1; lane < width; ++lane) lanes[lane] = f(lane);
    for (int distance = width / 2; distance > 0; distance /= 2) {
      for (int lane = 0; lane < distance; ++lane) {
        for (int i = 0; i < Result::kSize; ++i)
          lanes[lane].at[i] = join(lanes[lane].at[i], lanes[lane + distance].at[i]);
      }
    }
    return lanes[0];
  }

  static void expect(bool ok) {
    if (!ok) fail_illegal_address();
  }
};

// Calls f for each number below `count`, up or down from a random one.
template <class F>
void in_random_order(int count, std::minstd_rand& rng, const F& f) {
  const auto start = static_cast<int>(rng() % count);
  const bool upwards = rng() % 2 == 0;
  for (int i = 0; i < count; ++i) f((start + (upwards ? i : count - i)) % count);
}

struct HostBlock {
  int x;
  int y;
  int warps;
  std::minstd_rand& rng;

  template <class F>
  void each_warp(const F& f) const {
    in_random_order(warps, rng, f);
  }
};

float as_tf32(float x) {
  if (!std::isfinite(x)) return x;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(x) + 0x1000U) & ~0x1fffU);
}

// `count` vectors of `depth` floats, each made contiguous.
std::vector<float> gather_vectors(const float* data, Index count, Index stride, Index depth,
                                  Index depth_stride, bool tf32) {
  std::vector<float> vectors(count * depth);
  for (Index i = 0; i < count; ++i) {
    for (Index k = 0; k < depth; ++k) vectors[i * depth + k] = data[i * stride + k * depth_stride];
  }
  if (tf32) std::ranges::transform(vectors, vectors.begin(), as_tf32);
  return vectors;
}

float dot_vectors(const float* a, const float* b, Index depth) {
  constexpr Index kChains = 8;
  float sums[kChains] = {};
  Index k = 0;
  for (; k + kChains <= depth; k += kChains) {
    for (Index i = 0; i < kChains; ++i) sums[i] += a[k + i] * b[k + i];
  }
  for (; k < depth; ++k) sums[0] += a[k] * b[k];
  return std::accumulate(sums, sums + kChains, 0.0F);
}

}  // namespace

void launch_on_host(const Launch& launch, std::minstd_rand& rng) {
  const Grid& grid = launch.grid;
  if (grid.item_blocks < 1 || grid.step_blocks < 1 || grid.step_blocks > kMaxStepBlocks ||
      grid.warps < 1 || grid.warps > kMaxWarps) {
    fail(ErrorCode::kOperatorFailed, "cudaErrorInvalidConfiguration: {} by {} blocks of {} warps",
         grid.item_blocks, grid.step_blocks, grid.warps);
  }
  with_shortest(launch, [&](const auto& shortest) {
    in_random_order(grid.item_blocks * grid.step_blocks, rng, [&](int index) {
      const HostBlock block{index % grid.item_blocks, index / grid.item_blocks, grid.warps, rng};
      run_block<HostWarp>(shortest, block);
    });
  });
}

void gemm_on_host(const Gemm& gemm) {
  const auto& [transpose_a, m, n, k, a, b, c, batches, tf32] = gemm;
  if (std::min({m, n, k, batches}) < 1 || a.leading < (transpose_a ? k : m) || b.leading < k ||
      c.leading < m) {
    fail(ErrorCode::kOperatorFailed, "CUBLAS_STATUS_INVALID_VALUE: a product of {} by {} by {}", m,
         n, k);
  }
  for (Index batch = 0; batch < batches; ++batch) {
    const std::vector<float> rows =
        gather_vectors(a.data + batch * a.batch_stride, m, transpose_a ? a.leading : 1, k,
                       transpose_a ? 1 : a.leading, tf32);
    const std::vector<float> columns =
        gather_vectors(b.data + batch * b.batch_stride, n, b.leading, k, 1, tf32);
    for (Index j = 0; j < n; ++j) {
      float* column = c.data + batch * c.batch_stride + j * c.leading;
      for (Index i = 0; i < m; ++i) column[i] = dot_vectors(&rows[i * k], &columns[j * k], k);
    }
  }
}

}  // namespace rondel::cuda
