#pragma once

#include <cublas_v2.h>

#include <memory>

#include "cuda/device.h"

namespace rondel::cuda {

// Throws Error, saying where it looked, if the library is missing.
void load_cublas();

// cuBLAS for one stream, with a workspace of its own. The stream's GPU must be current in each
// call.
class BlasHandle {
 public:
  BlasHandle(cudaStream_t stream, Memory workspace, Index workspace_bytes);

  void gemm(const Gemm& gemm) const;

 private:
  Memory workspace_;
  std::unique_ptr<cublasContext, decltype(&cublasDestroy_v2)> handle_;
};

}  // namespace rondel::cuda
