// The kernels on a GPU.
#include "cuda/gpu_kernels.h"
#include "cuda/kernels.h"

namespace rondel::cuda {
namespace {

// Blocks are whole warps, and a team's width is a power of two.
struct GpuWarp {
  template <class F>
  RONDEL_KERNEL_CODE static void each_team(int width, const F& f) {
    f(static_cast<int>(threadIdx.x % kWarpLanes) / width);
  }

  template <class F>
  RONDEL_KERNEL_CODE static void each(const F& f, int width = kWarpLanes) {
    f(static_cast<int>(threadIdx.x) & (width - 1));
  }

  template <class F, class Join>
  RONDEL_KERNEL_CODE static auto fold(const F& f, const Join& join, int width = kWarpLanes) {
    auto own = f(static_cast<int>(threadIdx.x) & (width - 1));
    for (int distance = width / 2; distance > 0; distance /= 2) {
#pragma unroll
      for (int i = 0; i < decltype(own)::kSize; ++i)
        own.at[i] = join(own.at[i], __shfl_xor_sync(0xffffffffU, own.at[i], distance));
    }
    return own;
  }

  RONDEL_KERNEL_CODE static void expect(bool /*ok*/) {}
};

struct GpuBlock {
  int x;
  int y;

  // The barrier also makes the block's writes to global memory visible to all its threads.
  template <class F>
  RONDEL_KERNEL_CODE void each_warp(const F& f) const {
    f(static_cast<int>(threadIdx.x / kWarpLanes));
    __syncthreads();
  }
};

// As a grid constant the launch is indexed where it lies, and not copied for each thread.
template <class AnyLaunch>
__global__ void __launch_bounds__(kMaxWarps* kWarpLanes)
    run_launch(const __grid_constant__ AnyLaunch launch) {
  const GpuBlock block{static_cast<int>(blockIdx.x), static_cast<int>(blockIdx.y)};
  run_block<GpuWarp>(launch, block);
}

template <class AnyLaunch>
cudaError_t start(const AnyLaunch& launch, cudaStream_t stream) {
  void* arguments[] = {const_cast<AnyLaunch*>(&launch)};
  return cudaLaunchKernel(run_launch<AnyLaunch>,
                          dim3(launch.grid.item_blocks, launch.grid.step_blocks),
                          dim3(launch.grid.warps * kWarpLanes), arguments, 0, stream);
}

}  // namespace

cudaError_t load_gpu_kernels() noexcept {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, run_launch<Launch>);
}

cudaError_t launch_on_gpu(const Launch& launch, cudaStream_t stream) noexcept {
  return with_shortest(launch, [&](const auto& shortest) { return start(shortest, stream); });
}

}  // namespace rondel::cuda
