#pragma once

#include <cublas_v2.h>

#include <memory>

#include "cuda/device.h"

namespace rondel::cuda {

// cuBLAS for one stream, with a workspace of its own. The library is loaded by the first of these,
// so that rondel itself loads without it. The stream's device must be current in every call.
class BlasHandle {
 public:
  BlasHandle(cudaStream_t stream, Memory workspace, Index workspace_bytes);

  void gemm(const Gemm& gemm) const;

 private:
  Memory workspace_;
  std::unique_ptr<cublasContext, decltype(&cublasDestroy_v2)> handle_;
};

}  // namespace rondel::cuda
