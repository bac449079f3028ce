#include "mock_runtime.h"

#include <cublas_v2.h>
#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "base/memory.h"
#include "cuda/gpu_kernels.h"
#include "cuda/host_kernels.h"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name):
// the names are NVIDIA's.
struct CUgraph_st {
  std::vector<std::function<void()>> works;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUevent_st {};
struct CUstream_st {
  struct Capture {
    cudaStreamCaptureMode mode;
    std::thread::id thread;
    bool is_spoiled = false;
    CUgraph_st graph{};
  };
  rondel::cuda::MockGpu* gpu;
  std::optional<Capture> capture{};
};
struct cublasContext {
  cudaStream_t stream = nullptr;
};

namespace rondel::cuda {
namespace {

std::recursive_mutex mock_mutex;
std::set<cudaStream_t> capturing_streams;
std::map<void*, std::pair<std::shared_ptr<std::byte>, std::size_t>> mock_allocations;
thread_local MockGpu* current_gpu = nullptr;
thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

// Like most of the runtime, it first gives a thread that has no context that of device 0.
cudaError_t in_context(const char* name, FunctionRef<cudaError_t(MockGpu&)> body) {
  if (mock_machine().before_call) mock_machine().before_call(name);
  const std::lock_guard lock(mock_mutex);
  if (current_gpu == nullptr) (void)cudaSetDevice(0);
  return current_gpu->sticky_error != cudaSuccess ? current_gpu->sticky_error : body(*current_gpu);
}

// Spoils the captures for which `conflicts` holds, and fails if there are any.
cudaError_t spoil_captures(FunctionRef<bool(const CUstream_st&)> conflicts) {
  cudaError_t status = cudaSuccess;
  for (cudaStream_t stream : capturing_streams) {
    if (!conflicts(*stream)) continue;
    stream->capture->is_spoiled = true;
    status = cudaErrorStreamCaptureUnsupported;
  }
  return status;
}

// One that NVIDIA calls potentially unsafe during a capture.
cudaError_t unsafe_call(const char* name, FunctionRef<cudaError_t(MockGpu&)> body) {
  return in_context(name, [&](MockGpu& gpu) {
    const cudaError_t status = spoil_captures([](const CUstream_st& stream) {
      if (thread_mode == cudaStreamCaptureModeRelaxed) return false;
      if (stream.capture->thread == std::this_thread::get_id())
        return stream.capture->mode != cudaStreamCaptureModeRelaxed;
      return thread_mode == cudaStreamCaptureModeGlobal &&
             stream.capture->mode == cudaStreamCaptureModeGlobal;
    });
    return status != cudaSuccess ? status : body(gpu);
  });
}

cudaError_t enqueue_work(const char* name, cudaStream_t stream, const std::function<void()>& work) {
  return in_context(name, [&](MockGpu& gpu) {
    if (stream->gpu != &gpu) return cudaErrorInvalidResourceHandle;
    if (stream->capture && stream->capture->is_spoiled) return cudaErrorStreamCaptureInvalidated;
    stream->capture ? stream->capture->graph.works.push_back(work) : work();
    return cudaSuccess;
  });
}

template <class Object>
cudaError_t make_object(const char* name, Object** made, Object value = {}) {
  return in_context(name, [&](MockGpu& /*gpu*/) {
    *made = new Object(value);
    return cudaSuccess;
  });
}

template <class Object>
cudaError_t destroy_object(const char* name, Object* object) {
  delete object;
  return in_context(name, [](MockGpu& /*gpu*/) { return cudaSuccess; });
}

cudaError_t mock_allocate(const char* name, void** data, std::size_t bytes, bool is_on_gpu) {
  return unsafe_call(name, [&](MockGpu& gpu) {
    const std::size_t charged = is_on_gpu ? bytes : 0;
    if (charged > gpu.free_bytes) return cudaErrorMemoryAllocation;
    gpu.free_bytes -= charged;
    const std::shared_ptr<std::byte> memory = allocate_aligned(static_cast<Index>(bytes));
    *data = memory.get();
    mock_allocations[*data] = {memory, charged};
    return cudaSuccess;
  });
}

cublasStatus_t as_blas_status(cudaError_t status) {
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace

MockMachine& mock_machine() {
  static MockMachine machine;
  return machine;
}

cudaError_t load_gpu_kernels() noexcept {
  return in_context(__func__, [](MockGpu& gpu) {
    return gpu.runs_the_kernels ? cudaSuccess : cudaErrorUnsupportedPtxVersion;
  });
}

cudaError_t launch_on_gpu(const Launch& launch, cudaStream_t stream) noexcept {
  return enqueue_work("cudaLaunchKernel", stream, [launch, stream] {
    static std::minstd_rand rng;
    try {
      launch_on_host(launch, rng);
    } catch (const std::exception&) {
      stream->gpu->sticky_error = cudaErrorIllegalAddress;
    }
  });
}

// The linker's --wrap sends dlopen here. The program exports the libraries' functions itself.
void* real_dlopen(const char* file, int flags) asm("__real_dlopen");
void* mock_dlopen(const char* file, int flags) asm("__wrap_dlopen");
void* mock_dlopen(const char* file, int flags) {
  const std::filesystem::path path = file;
  const bool is_cublas = path.filename().string().starts_with("libcublas");
  if (!is_cublas && path != "libcuda.so.1") return real_dlopen(file, flags);
  if (!is_cublas || path.parent_path() == mock_machine().cublas_folder)
    return real_dlopen(nullptr, flags);
  return real_dlopen(("/nonexistent/" + path.string()).c_str(), flags);
}

extern "C" {

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = reinterpret_cast<CUcontext>(current_gpu);
  return CUDA_SUCCESS;
}
CUresult cuCtxSetCurrent(CUcontext context) {
  current_gpu = reinterpret_cast<MockGpu*>(context);
  return CUDA_SUCCESS;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t /*status*/) { return "an error of the mock"; }
const char* cudaGetErrorName(cudaError_t status) {
  if (status == cudaErrorIllegalAddress) return "cudaErrorIllegalAddress";
  if (status == cudaErrorMemoryAllocation) return "cudaErrorMemoryAllocation";
  return status == cudaErrorUnsupportedPtxVersion ? "cudaErrorUnsupportedPtxVersion" : "another";
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}
cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(mock_machine().gpus.size());
  return cudaSuccess;
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int ordinal) {
  const auto [major, minor] = mock_machine().gpus[ordinal].capability;
  *value = attribute == cudaDevAttrComputeCapabilityMajor ? major : minor;
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int ordinal) {
  const std::lock_guard lock(mock_mutex);
  current_gpu = &mock_machine().gpus[ordinal];
  current_gpu->has_context = true;
  return cudaSuccess;
}
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, thread_mode);
  (void)in_context(__func__, [](MockGpu& /*gpu*/) { return cudaSuccess; });
  return cudaSuccess;
}
cudaError_t cudaDeviceSynchronize() {
  return in_context(__func__, [](MockGpu& gpu) {
    return spoil_captures([&](const CUstream_st& stream) { return stream.gpu == &gpu; });
  });
}

cudaError_t cudaMalloc(void** data, size_t bytes) {
  return mock_allocate(__func__, data, bytes, true);
}
cudaError_t cudaMallocHost(void** data, size_t bytes) {
  return mock_allocate(__func__, data, bytes, false);
}
cudaError_t cudaFree(void* data) {
  return unsafe_call(__func__, [&](MockGpu& gpu) {
    if (data != nullptr) gpu.free_bytes += mock_allocations.extract(data).mapped().second;
    return cudaSuccess;
  });
}
cudaError_t cudaFreeHost(void* data) { return cudaFree(data); }
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return enqueue_work(__func__, stream, [=] {
    float first = 0;
    std::memcpy(&first, from, std::min(bytes, sizeof(first)));
    if (first == kFaultingInput) stream->gpu->sticky_error = cudaErrorIllegalAddress;
    std::memcpy(to, from, bytes);
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return in_context(__func__, [&](MockGpu& gpu) {
    *stream = new CUstream_st{&gpu};
    return cudaSuccess;
  });
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return destroy_object(__func__, stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return unsafe_call(__func__, [&](MockGpu& /*gpu*/) {
    return spoil_captures([&](const CUstream_st& capturing) { return &capturing == stream; });
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return make_object(__func__, event);
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy_object(__func__, event); }
cudaError_t cudaEventRecord(cudaEvent_t /*event*/, cudaStream_t stream) {
  return enqueue_work(__func__, stream, [] {});
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t /*event*/, unsigned /*flags*/) {
  return enqueue_work(__func__, stream, [] {});
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return in_context(__func__, [&](MockGpu& /*gpu*/) {
    stream->capture = {mode, std::this_thread::get_id()};
    capturing_streams.insert(stream);
    return cudaSuccess;
  });
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return in_context(__func__, [&](MockGpu& /*gpu*/) {
    const CUstream_st::Capture capture = *std::exchange(stream->capture, std::nullopt);
    capturing_streams.erase(stream);
    *graph = capture.is_spoiled ? nullptr : new CUgraph_st(capture.graph);
    return capture.is_spoiled ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
  });
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy_object(__func__, graph); }
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* made, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  return make_object(__func__, made, CUgraphExec_st{*graph});
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return destroy_object(__func__, graph); }
cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  return enqueue_work(__func__, stream, [=] {
    ++stream->gpu->replays;
    for (const auto& work : graph->works) work();
  });
}

const char* cublasGetStatusName(cublasStatus_t /*status*/) {
  return "CUBLAS_STATUS_EXECUTION_FAILED";
}
cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  return as_blas_status(unsafe_call(__func__, [&](MockGpu& /*gpu*/) {
    *handle = new cublasContext;
    return cudaSuccess;
  }));
}
cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  delete handle;
  return as_blas_status(cudaFree(nullptr));
}
cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t bytes) {
  const std::lock_guard lock(mock_mutex);
  handle->stream->gpu->blas_workspace_bytes =
      std::min(bytes, mock_allocations.at(workspace).second);
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t /*mode*/) {
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t on_a,
                                         cublasOperation_t /*on_b*/, int m, int n, int k,
                                         const float* /*alpha*/, const float* a, int a_leading,
                                         long long a_stride, const float* b, int b_leading,
                                         long long b_stride, const float* /*beta*/, float* c,
                                         int c_leading, long long c_stride, int batches) {
  const Gemm gemm{.transpose_a = on_a == CUBLAS_OP_T,
                  .m = m,
                  .n = n,
                  .k = k,
                  .a = {a, a_leading, a_stride},
                  .b = {b, b_leading, b_stride},
                  .c = {c, c_leading, c_stride},
                  .batches = batches};
  return as_blas_status(enqueue_work("cublasSgemm", handle->stream, [=] { gemm_on_host(gemm); }));
}
cublasStatus_t cublasSgemm_v2(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b,
                              int m, int n, int k, const float* alpha, const float* a,
                              int a_leading, const float* b, int b_leading, const float* beta,
                              float* c, int c_leading) {
  return cublasSgemmStridedBatched(handle, on_a, on_b, m, n, k, alpha, a, a_leading, 0, b,
                                   b_leading, 0, beta, c, c_leading, 0, 1);
}

}  // extern "C"
}  // namespace rondel::cuda
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
