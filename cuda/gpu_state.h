// What all sessions on one GPU share, and how rondel calls CUDA inside another program.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <atomic>

#include "base/fork.h"
#include "base/integers.h"
#include "rondel/error.h"

namespace rondel::cuda {

// Throws Error, with CUDA's name for the status, unless that is success.
void check_cuda(cudaError_t status, const char* call, ErrorCode code = ErrorCode::kOperatorFailed);

// Makes a GPU current, and lets this thread allocate and wait while another thread captures in the
// global mode. Afterwards the thread has its own context again, or none if it had none: setting the
// device back would create a context there. A failure here shows in the call that it was for.
class GpuScope {
 public:
  explicit GpuScope(int ordinal) noexcept;
  ~GpuScope();
  GpuScope(const GpuScope&) = delete;
  GpuScope& operator=(const GpuScope&) = delete;

 private:
  CUcontext previous_ = nullptr;
  bool is_entered_ = false;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

// It lasts as long as the process.
class GpuState {
 public:
  // Throws Error, saying what is missing, if there is no such GPU or no way to use it.
  [[nodiscard]] static GpuState& open(int ordinal);

  GpuState(int number, Index workspace_bytes)
      : ordinal(number), blas_workspace_bytes(workspace_bytes) {}

  // Calls `work` in a GpuScope. If it fails and leaves the GPU unusable, gpu_fault() says so.
  template <class Work>
  auto call(const Work& work) const {
    const GpuScope scope(ordinal);
    try {
      return work();
    } catch (const Error&) {
      record_any_fault();
      throw;
    }
  }

  const int ordinal;
  const Index blas_workspace_bytes;
  // Freeing memory, and making or destroying a cuBLAS handle, may wait for the whole GPU, which is
  // not allowed while any thread captures on it. All of those hold this.
  RecursiveMutex capture_mutex;
  // Set once another part of the program has spoiled a capture. Its own call failed too, so no
  // further capture is risked.
  std::atomic<bool> avoids_capture = false;

 private:
  void record_any_fault() const;
};

}  // namespace rondel::cuda
