#include "cuda/gpu_state.h"

#include <map>

#include "base/fail.h"
#include "cuda/blas_handle.h"
#include "cuda/gpu_kernels.h"
#include "cuda/nvidia_library.h"
#include "rondel/gpu_fault.h"

namespace rondel {
namespace cuda {
namespace {

constexpr std::pair kMinCapability{7, 5};

// The runtime cannot tell a thread that has no context from one that is on device 0.
struct Driver {
  NvidiaLibrary library{{"libcuda.so.1"}, "no NVIDIA driver is installed"};
  decltype(&cuCtxGetCurrent) get_context =
      library.find<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(&cuCtxSetCurrent) set_context =
      library.find<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
};

const Driver& driver() {
  static const Driver& functions = *new Driver;  // Sessions may outlive static objects.
  return functions;
}

struct OpenGpus {
  [[nodiscard]] auto lock() { return mutex.lock_or_reset(states, fault); }

  Mutex mutex;
  std::map<int, GpuState> states;
  std::optional<std::string> fault;
};

OpenGpus& open_gpus() {
  static OpenGpus& all = *new OpenGpus;
  return all;
}

std::pair<int, int> capability_of(int ordinal) {
  constexpr ErrorCode kCode = ErrorCode::kUnsupported;
  int version = 0;
  check_cuda(cudaDriverGetVersion(&version), "cudaDriverGetVersion", kCode);
  if (version == 0) fail(kCode, "no NVIDIA driver is installed");
  int count = 0;
  check_cuda(cudaGetDeviceCount(&count), "cudaGetDeviceCount", kCode);
  if (ordinal >= count) fail(kCode, "the machine has {}, numbered from 0", count);
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    check_cuda(cudaDeviceGetAttribute(&value, which, ordinal), "cudaDeviceGetAttribute", kCode);
    return value;
  };
  return {attribute(cudaDevAttrComputeCapabilityMajor),
          attribute(cudaDevAttrComputeCapabilityMinor)};
}

}  // namespace

void check_cuda(cudaError_t status, const char* call, ErrorCode code) {
  if (status == cudaSuccess) return;
  (void)cudaGetLastError();
  fail(status == cudaErrorMemoryAllocation ? ErrorCode::kLimitExceeded : code,
       "{} failed with {}: {}", call, cudaGetErrorName(status), cudaGetErrorString(status));
}

GpuScope::GpuScope(int ordinal) noexcept {
  (void)driver().get_context(&previous_);
  // The mode is exchanged only on this GPU, since that call too may create a context.
  is_entered_ = cudaSetDevice(ordinal) == cudaSuccess &&
                cudaThreadExchangeStreamCaptureMode(&mode_) == cudaSuccess;
}

GpuScope::~GpuScope() {
  if (is_entered_) (void)cudaThreadExchangeStreamCaptureMode(&mode_);
  (void)driver().set_context(previous_);
}

GpuState& GpuState::open(int ordinal) {
  const std::pair<int, int> capability = capability_of(ordinal);
  if (capability < kMinCapability) {
    fail(ErrorCode::kUnsupported, "expected compute capability {}.{} or more, got {}.{}",
         kMinCapability.first, kMinCapability.second, capability.first, capability.second);
  }
  (void)driver();
  load_cublas();
  // These are the sizes that the guide to cuBLAS asks for, from Hopper on and before it.
  const Index workspace_bytes = capability.first >= 9 ? 32 << 20 : 4 << 20;
  GpuState* state = nullptr;
  {
    const auto lock = open_gpus().lock();
    state = &open_gpus().states.try_emplace(ordinal, ordinal, workspace_bytes).first->second;
  }
  const GpuScope scope(ordinal);
  check_cuda(cudaSetDevice(ordinal), "cudaSetDevice", ErrorCode::kUnsupported);
  check_cuda(load_gpu_kernels(), "loading the kernels", ErrorCode::kUnsupported);
  return *state;
}

// Freeing nothing fails only where every call does, or because of a capture that is under way.
void GpuState::record_any_fault() const {
  cudaError_t status = cudaSetDevice(ordinal);
  if (status == cudaSuccess) status = cudaFree(nullptr);
  if (status == cudaSuccess) return;
  (void)cudaGetLastError();
  if (status >= cudaErrorStreamCaptureUnsupported && status <= cudaErrorStreamCaptureWrongThread)
    return;
  const auto lock = open_gpus().lock();
  if (open_gpus().fault) return;
  open_gpus().fault = fmt::format("GPU {} is unusable until the process restarts, after {}: {}",
                                  ordinal, cudaGetErrorName(status), cudaGetErrorString(status));
}

}  // namespace cuda

std::optional<std::string> gpu_fault() {
  const auto lock = cuda::open_gpus().lock();
  return cuda::open_gpus().fault;
}

}  // namespace rondel
