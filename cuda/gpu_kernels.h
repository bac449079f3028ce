// The one function that nvcc compiles.
#pragma once

#include <cuda_runtime_api.h>

#include "cuda/launch.h"

namespace rondel::cuda {

[[nodiscard]] cudaError_t launch_on_gpu(const Launch& launch, cudaStream_t stream) noexcept;

}  // namespace rondel::cuda
