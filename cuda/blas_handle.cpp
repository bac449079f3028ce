#include "cuda/blas_handle.h"

#include <utility>

#include "base/fail.h"
#include "cuda/nvidia_library.h"

namespace rondel::cuda {
namespace {

struct Cublas {
  NvidiaLibrary library{
      cublas_files(CUBLAS_VER_MAJOR, own_binary()),
      fmt::format("install cuBLAS {}, as with `pip install '{}'`, or add its folder to "
                  "LD_LIBRARY_PATH",
                  CUBLAS_VER_MAJOR,
                  CUBLAS_VER_MAJOR < 13 ? "nvidia-cublas-cu12"
                                        : fmt::format("nvidia-cublas=={}.*", CUBLAS_VER_MAJOR))};

#define RONDEL_FUNCTION(name) library.find<decltype(name)>(#name)
  decltype(&cublasCreate_v2) create = RONDEL_FUNCTION(cublasCreate_v2);
  decltype(&cublasDestroy_v2) destroy = RONDEL_FUNCTION(cublasDestroy_v2);
  decltype(&cublasSetStream_v2) set_stream = RONDEL_FUNCTION(cublasSetStream_v2);
  decltype(&cublasSetWorkspace_v2) set_workspace = RONDEL_FUNCTION(cublasSetWorkspace_v2);
  decltype(&cublasSetMathMode) set_math_mode = RONDEL_FUNCTION(cublasSetMathMode);
  decltype(&cublasSgemm_v2) sgemm = RONDEL_FUNCTION(cublasSgemm_v2);
  decltype(&cublasSgemmStridedBatched) sgemm_batched = RONDEL_FUNCTION(cublasSgemmStridedBatched);
  decltype(&cublasGetStatusName) status_name = RONDEL_FUNCTION(cublasGetStatusName);
#undef RONDEL_FUNCTION
};

const Cublas& cublas() {
  // Sessions may outlive static objects. If this throws, the next call tries again.
  static const Cublas& functions = *new Cublas;
  return functions;
}

void check_blas(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(
      status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorCode::kLimitExceeded : ErrorCode::kOperatorFailed,
      "{} failed with {}", call, cublas().status_name(status));
}

}  // namespace

void load_cublas() { (void)cublas(); }

BlasHandle::BlasHandle(cudaStream_t stream, Memory workspace, Index workspace_bytes)
    : workspace_(std::move(workspace)), handle_(nullptr, cublas().destroy) {
  cublasHandle_t handle = nullptr;
  check_blas(cublas().create(&handle), "cublasCreate");
  handle_.reset(handle);
  // In this order, since setting the stream discards the workspace.
  check_blas(cublas().set_stream(handle, stream), "cublasSetStream");
  check_blas(cublas().set_workspace(handle, workspace_.get(), workspace_bytes),
             "cublasSetWorkspace");
}

void BlasHandle::gemm(const Gemm& gemm) const {
  const auto& [transpose_a, m, n, k, a, b, c, batches, tf32] = gemm;
  const float one = 1;
  const float zero = 0;
  const cublasOperation_t on_a = transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N;
  cublasHandle_t handle = handle_.get();
  check_blas(
      cublas().set_math_mode(handle, tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
      "cublasSetMathMode");
  if (batches == 1) {
    return check_blas(cublas().sgemm(handle, on_a, CUBLAS_OP_N, m, n, k, &one, a.data, a.leading,
                                     b.data, b.leading, &zero, c.data, c.leading),
                      "cublasSgemm");
  }
  check_blas(cublas().sgemm_batched(handle, on_a, CUBLAS_OP_N, m, n, k, &one, a.data, a.leading,
                                    a.batch_stride, b.data, b.leading, b.batch_stride, &zero,
                                    c.data, c.leading, c.batch_stride, batches),
             "cublasSgemmStridedBatched");
}

}  // namespace rondel::cuda
