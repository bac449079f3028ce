// What a GPU would compute, on the CPU.
#pragma once

#include <random>

#include "cuda/device.h"

namespace rondel::cuda {

// Runs the GPU's own kernel code, with blocks and warps in a random order. Throws Error for a grid
// that CUDA would refuse, and for an access outside an operand.
void launch_on_host(const Launch& launch, std::minstd_rand& rng);

// Throws Error for arguments that cuBLAS would refuse.
void gemm_on_host(const Gemm& gemm);

}  // namespace rondel::cuda
