// The device interface on the CUDA runtime.
#include <cuda_runtime_api.h>

#include <mutex>
#include <optional>

#include "base/fail.h"
#include "cuda/blas_handle.h"
#include "cuda/device.h"
#include "cuda/gpu_kernels.h"

namespace rondel::cuda {
namespace {

constexpr int kMinMajorVersion = 8;
// With a workspace of its own, cuBLAS allocates nothing in a captured call.
constexpr Index kBlasWorkspaceBytes = 4 << 20;

void check_cuda(cudaError_t status, const char* call, ErrorCode code = ErrorCode::kOperatorFailed) {
  if (status == cudaSuccess) return;
  (void)cudaGetLastError();
  fail(status == cudaErrorMemoryAllocation ? ErrorCode::kLimitExceeded : code,
       "{} failed with {}: {}", call, cudaGetErrorName(status), cudaGetErrorString(status));
}

// Freeing memory, and making or destroying a cuBLAS handle, may wait for the whole device, which is
// not allowed while any thread captures. All of those hold this.
std::recursive_mutex& capture_mutex() {
  static std::recursive_mutex mutex;
  return mutex;
}

// Makes a GPU current, and then gives the thread its own back. A failure here shows in the call
// that it was for.
class OnGpu {
 public:
  explicit OnGpu(int ordinal) noexcept : ordinal_(ordinal), previous_(ordinal) {
    (void)cudaGetDevice(&previous_);
    (void)cudaSetDevice(ordinal_);  // Even the same one: cuBLAS needs its context on this thread.
  }
  ~OnGpu() {
    if (previous_ != ordinal_) (void)cudaSetDevice(previous_);
  }
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;

 private:
  int ordinal_;
  int previous_;
};

Memory owned(void* data, int ordinal, cudaError_t (*release)(void*)) {
  return {static_cast<std::byte*>(data), [ordinal, release](std::byte* bytes) {
            const std::lock_guard lock(capture_mutex());
            const OnGpu on(ordinal);
            (void)release(bytes);
          }};
}

struct GpuEvent final : Event {
  ~GpuEvent() override {
    if (event != nullptr) (void)cudaEventDestroy(event);
  }
  cudaEvent_t event = nullptr;
};

struct GpuRecording final : Recording {
  ~GpuRecording() override {
    if (graph != nullptr) (void)cudaGraphExecDestroy(graph);
  }
  cudaGraphExec_t graph = nullptr;
};

class GpuStream final : public Stream {
 public:
  // Non-blocking, so that another library's work on the default stream neither delays it nor
  // breaks its captures.
  GpuStream(Device& device, int ordinal) : device_(device), ordinal_(ordinal) {
    const OnGpu on(ordinal_);
    check_cuda(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreate");
  }
  ~GpuStream() override {
    const OnGpu on(ordinal_);
    (void)cudaStreamSynchronize(stream_);
    const std::lock_guard lock(capture_mutex());
    blas_.reset();
    (void)cudaStreamDestroy(stream_);
  }
  GpuStream(const GpuStream&) = delete;
  GpuStream& operator=(const GpuStream&) = delete;

  void copy(std::byte* to, const std::byte* from, Index bytes) override {
    const OnGpu on(ordinal_);
    check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_), "cudaMemcpyAsync");
  }

  void launch(const Launch& launch) override {
    const OnGpu on(ordinal_);
    check_cuda(launch_on_gpu(launch, stream_), "cudaLaunchKernel");
  }

  void gemm(const Gemm& gemm) override {
    const OnGpu on(ordinal_);
    if (!blas_) {
      const std::lock_guard lock(capture_mutex());
      blas_.emplace(stream_, device_.allocate(kBlasWorkspaceBytes), kBlasWorkspaceBytes);
    }
    blas_->gemm(gemm);
  }

  void record(Event& event) override {
    const OnGpu on(ordinal_);
    check_cuda(cudaEventRecord(static_cast<GpuEvent&>(event).event, stream_), "cudaEventRecord");
  }

  void wait(const Event& event) override {
    const OnGpu on(ordinal_);
    check_cuda(cudaStreamWaitEvent(stream_, static_cast<const GpuEvent&>(event).event, 0),
               "cudaStreamWaitEvent");
  }

  std::unique_ptr<Recording> capture(FunctionRef<void()> enqueue) override {
    const OnGpu on(ordinal_);
    auto recording = std::make_unique<GpuRecording>();
    const std::lock_guard lock(capture_mutex());
    // In the default mode, a capture would bar unsafe calls in every thread of the process.
    check_cuda(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal),
               "cudaStreamBeginCapture");
    std::exception_ptr failure;
    try {
      enqueue();
    } catch (...) {
      failure = std::current_exception();  // A capture must be ended whatever happened.
    }
    cudaGraph_t graph = nullptr;
    const cudaError_t ended = cudaStreamEndCapture(stream_, &graph);
    const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
    if (failure) std::rethrow_exception(failure);
    check_cuda(ended, "cudaStreamEndCapture");
    check_cuda(cudaGraphInstantiateWithFlags(&recording->graph, graph, 0), "cudaGraphInstantiate");
    return recording;
  }

  void replay(const Recording& recording) override {
    const OnGpu on(ordinal_);
    check_cuda(cudaGraphLaunch(static_cast<const GpuRecording&>(recording).graph, stream_),
               "cudaGraphLaunch");
  }

  void synchronise() override {
    const OnGpu on(ordinal_);
    check_cuda(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
  }

 private:
  Device& device_;
  int ordinal_;
  cudaStream_t stream_ = nullptr;
  std::optional<BlasHandle> blas_;
};

class Gpu final : public Device {
 public:
  Gpu(int ordinal, const Thresholds& thresholds) : ordinal_(ordinal), thresholds_(thresholds) {}

  [[nodiscard]] Thresholds thresholds() const noexcept override { return thresholds_; }

  Memory allocate(Index bytes) override {
    const OnGpu on(ordinal_);
    void* data = nullptr;
    check_cuda(cudaMalloc(&data, bytes), "cudaMalloc");
    return owned(data, ordinal_, cudaFree);
  }

  Memory allocate_pinned(Index bytes) override {
    const OnGpu on(ordinal_);
    void* data = nullptr;
    check_cuda(cudaMallocHost(&data, bytes), "cudaMallocHost");
    return owned(data, ordinal_, cudaFreeHost);
  }

  // A plain cudaMemcpy from pageable memory may return before the data has arrived, and nothing
  // would order a non-blocking stream after it.
  Memory upload(std::span<const std::byte> bytes) override {
    Memory memory = allocate(std::ssize(bytes));
    GpuStream stream(*this, ordinal_);
    stream.copy(memory.get(), bytes.data(), std::ssize(bytes));
    stream.synchronise();
    return memory;
  }

  std::unique_ptr<Stream> make_stream() override {
    return std::make_unique<GpuStream>(*this, ordinal_);
  }

  std::unique_ptr<Event> make_event() override {
    const OnGpu on(ordinal_);
    auto made = std::make_unique<GpuEvent>();
    check_cuda(cudaEventCreateWithFlags(&made->event, cudaEventDisableTiming), "cudaEventCreate");
    return made;
  }

 private:
  int ordinal_;
  Thresholds thresholds_;
};

void check_usable(int ordinal) {
  constexpr ErrorCode kCode = ErrorCode::kUnsupported;
  int driver = 0;
  check_cuda(cudaDriverGetVersion(&driver), "cudaDriverGetVersion", kCode);
  if (driver == 0) fail(kCode, "no NVIDIA driver is installed");
  int count = 0;
  check_cuda(cudaGetDeviceCount(&count), "cudaGetDeviceCount", kCode);
  if (ordinal >= count) fail(kCode, "the machine has {}, numbered from 0", count);
  int major = 0;
  check_cuda(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, ordinal),
             "cudaDeviceGetAttribute", kCode);
  if (major < kMinMajorVersion)
    fail(kCode, "expected compute capability {}.0 or more, got {}.x", kMinMajorVersion, major);
  const OnGpu on(ordinal);
  check_cuda(cudaSetDevice(ordinal), "cudaSetDevice", kCode);
}

}  // namespace

std::shared_ptr<Device> open_gpu(int ordinal, const Thresholds& thresholds) {
  try {
    check_usable(ordinal);
  } catch (const Error&) {
    throw current_error(fmt::format("cannot use GPU {}", ordinal));
  }
  return std::make_shared<Gpu>(ordinal, thresholds);
}

}  // namespace rondel::cuda
