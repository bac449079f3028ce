// The resident kernel on a GPU.
#include <algorithm>

#include "gpu_queue.h"

namespace rondel::gpu_bench {
namespace {

struct GpuThread {
  __device__ static int index() { return static_cast<int>(threadIdx.x); }
  __device__ static int block_threads() { return kMaxBlockThreads; }
  __device__ static int block() { return static_cast<int>(blockIdx.x); }
  __device__ static int blocks() { return static_cast<int>(gridDim.x); }

  __device__ static void sync_block() { __syncthreads(); }
  __device__ static void rejoin_warp() { __syncwarp(); }

  // Relaxed at the scope of the GPU: each goes to L2, and moves its eight bytes as one.
  __device__ static Word load(const Word* word) {
    Word value;
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];"
                 : "=l"(value)
                 : "l"(__cvta_generic_to_global(word)));
    return value;
  }
  __device__ static void store(Word* word, Word value) {
    asm volatile("st.relaxed.gpu.global.u64 [%0], %1;"
                 :
                 : "l"(__cvta_generic_to_global(word)), "l"(value));
  }

  __device__ static void pause(std::int64_t /*polls*/) {}

  __device__ static Quad exchange(Quad quad, int distance) {
#pragma unroll
    for (int i = 0; i < 4; ++i) quad.at[i] = __shfl_xor_sync(0xffffffffU, quad.at[i], distance);
    return quad;
  }
};

template <int kGates>
__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    resident_kernel(const __grid_constant__ Call call) {
  __shared__ SharedMemory shared;
  GpuThread thread;
  run_resident<kGates>(call, thread, shared);
}

int attribute_of_gpu(cudaDeviceAttr attribute) {
  int value = 0;
  expect_success(cudaDeviceGetAttribute(&value, attribute, 0), "cudaDeviceGetAttribute");
  return value;
}

class GpuMachine final : public Machine {
 public:
  GpuMachine() {
    if (attribute_of_gpu(cudaDevAttrCooperativeLaunch) == 0)
      throw std::runtime_error("this GPU has no cooperative launch");
  }

  int block_threads() const override { return kMaxBlockThreads; }
  // A block takes most of a multiprocessor's registers. The launch fails unless all are resident.
  int max_blocks() const override { return attribute_of_gpu(cudaDevAttrMultiProcessorCount); }

  DeviceMemory upload(std::span<const std::byte> bytes) override { return queue_.upload(bytes); }

  void run(const Call& call, int blocks, const Transfers& transfers) override {
    void* arguments[] = {const_cast<Call*>(&call)};
    queue_.round_trip(transfers, [&] {
      expect_success(cudaLaunchCooperativeKernel(
                         call.gates == 4 ? resident_kernel<4> : resident_kernel<3>, dim3(blocks),
                         dim3(kMaxBlockThreads), arguments, 0, queue_.stream()),
                     "cudaLaunchCooperativeKernel");
    });
  }

 private:
  GpuQueue queue_;
};

}  // namespace

std::unique_ptr<Machine> open_gpu_machine() { return std::make_unique<GpuMachine>(); }

}  // namespace rondel::gpu_bench
