// The functions that nvcc compiles.
#pragma once

#include <cuda_runtime_api.h>

#include "cuda/launch.h"

namespace rondel::cuda {

// Fails if the current GPU has no machine code here and the driver cannot compile any for it.
[[nodiscard]] cudaError_t load_gpu_kernels() noexcept;

[[nodiscard]] cudaError_t launch_on_gpu(const Launch& launch, cudaStream_t stream) noexcept;

}  // namespace rondel::cuda
