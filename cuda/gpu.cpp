// The device interface on the CUDA runtime.
#include <exception>
#include <optional>

#include "base/fail.h"
#include "cuda/blas_handle.h"
#include "cuda/device.h"
#include "cuda/gpu_kernels.h"
#include "cuda/gpu_state.h"

namespace rondel::cuda {
namespace {

Memory allocate_on(GpuState& gpu, Index bytes, bool is_pinned) {
  void* data = nullptr;
  gpu.call([&] {
    is_pinned ? check_cuda(cudaMallocHost(&data, bytes), "cudaMallocHost")
              : check_cuda(cudaMalloc(&data, bytes), "cudaMalloc");
  });
  return {static_cast<std::byte*>(data), [&gpu, is_pinned](std::byte* own) {
            const auto lock = gpu.capture_mutex.lock_or_reset();
            const GpuScope scope(gpu.ordinal);
            (void)(is_pinned ? cudaFreeHost(own) : cudaFree(own));
          }};
}

// An event or an executable graph.
template <class Base, class Handle, cudaError_t (*kDestroy)(Handle)>
struct GpuObject final : Base {
  explicit GpuObject(const GpuState& gpu) : ordinal(gpu.ordinal) {}
  ~GpuObject() override {
    const GpuScope scope(ordinal);
    if (handle != nullptr) (void)kDestroy(handle);
  }
  GpuObject(const GpuObject&) = delete;
  GpuObject& operator=(const GpuObject&) = delete;

  int ordinal;
  Handle handle = nullptr;
};
using GpuEvent = GpuObject<Event, cudaEvent_t, cudaEventDestroy>;
using GpuRecording = GpuObject<Recording, cudaGraphExec_t, cudaGraphExecDestroy>;

class GpuStream final : public Stream {
 public:
  // Non-blocking, so that another library's work on the default stream neither delays it nor
  // breaks its captures.
  explicit GpuStream(GpuState& gpu) : gpu_(gpu) {
    call("cudaStreamCreate",
         [&] { return cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking); });
  }
  ~GpuStream() override {
    const GpuScope scope(gpu_.ordinal);
    (void)cudaStreamSynchronize(stream_);
    const auto lock = gpu_.capture_mutex.lock_or_reset();
    blas_.reset();
    (void)cudaStreamDestroy(stream_);
  }
  GpuStream(const GpuStream&) = delete;
  GpuStream& operator=(const GpuStream&) = delete;

  void copy(std::byte* to, const std::byte* from, Index bytes) override {
    call("cudaMemcpyAsync",
         [&] { return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_); });
  }

  void launch(const Launch& launch) override {
    call("cudaLaunchKernel", [&] { return launch_on_gpu(launch, stream_); });
  }

  void gemm(const Gemm& gemm) override {
    gpu_.call([&] {
      if (!blas_) {
        // With a workspace of its own, cuBLAS allocates nothing in a captured call.
        const Index bytes = gpu_.blas_workspace_bytes;
        const auto lock = gpu_.capture_mutex.lock_or_reset();
        blas_.emplace(stream_, allocate_on(gpu_, bytes, false), bytes);
      }
      blas_->gemm(gemm);
    });
  }

  void record(Event& event) override {
    call("cudaEventRecord",
         [&] { return cudaEventRecord(static_cast<GpuEvent&>(event).handle, stream_); });
  }

  void wait(const Event& event) override {
    call("cudaStreamWaitEvent", [&] {
      return cudaStreamWaitEvent(stream_, static_cast<const GpuEvent&>(event).handle, 0);
    });
  }

  std::unique_ptr<Recording> capture(FunctionRef<void()> enqueue) override {
    if (gpu_.avoids_capture) return nullptr;
    const auto lock = gpu_.capture_mutex.lock_or_reset();
    return gpu_.call([&] { return capture_graph(enqueue); });
  }

  void replay(const Recording& recording) override {
    call("cudaGraphLaunch", [&] {
      return cudaGraphLaunch(static_cast<const GpuRecording&>(recording).handle, stream_);
    });
  }

  void synchronise() override {
    call("cudaStreamSynchronize", [&] { return cudaStreamSynchronize(stream_); });
  }

 private:
  void call(const char* name, FunctionRef<cudaError_t()> work) const {
    gpu_.call([&] { check_cuda(work(), name); });
  }

  std::unique_ptr<Recording> capture_graph(FunctionRef<void()> enqueue) {
    auto recording = std::make_unique<GpuRecording>(gpu_);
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
    // If the work itself was at fault, it fails again when the caller enqueues it directly.
    if (ended == cudaErrorStreamCaptureInvalidated) {
      (void)cudaGetLastError();
      gpu_.avoids_capture = true;
      return nullptr;
    }
    if (failure) std::rethrow_exception(failure);
    check_cuda(ended, "cudaStreamEndCapture");
    check_cuda(cudaGraphInstantiateWithFlags(&recording->handle, graph, 0), "cudaGraphInstantiate");
    return recording;
  }

  GpuState& gpu_;
  cudaStream_t stream_ = nullptr;
  std::optional<BlasHandle> blas_;
};

class Gpu final : public Device {
 public:
  Gpu(GpuState& state, const Thresholds& thresholds) : state_(state), thresholds_(thresholds) {}

  [[nodiscard]] Thresholds thresholds() const noexcept override { return thresholds_; }

  Memory allocate(Index bytes) override { return allocate_on(state_, bytes, false); }
  Memory allocate_pinned(Index bytes) override { return allocate_on(state_, bytes, true); }

  // A plain cudaMemcpy from pageable memory may return before the data has arrived, and nothing
  // would order a non-blocking stream after it.
  Memory upload(std::span<const std::byte> bytes) override {
    Memory memory = allocate(std::ssize(bytes));
    GpuStream stream(state_);
    stream.copy(memory.get(), bytes.data(), std::ssize(bytes));
    stream.synchronise();
    return memory;
  }

  std::unique_ptr<Stream> make_stream() override { return std::make_unique<GpuStream>(state_); }

  std::unique_ptr<Event> make_event() override {
    auto made = std::make_unique<GpuEvent>(state_);
    state_.call([&] {
      check_cuda(cudaEventCreateWithFlags(&made->handle, cudaEventDisableTiming),
                 "cudaEventCreate");
    });
    return made;
  }

 private:
  GpuState& state_;
  Thresholds thresholds_;
};

}  // namespace

std::shared_ptr<Device> open_gpu(int ordinal, const Thresholds& thresholds) {
  try {
    return std::make_shared<Gpu>(GpuState::open(ordinal), thresholds);
  } catch (const Error&) {
    throw current_error(fmt::format("cannot use GPU {}", ordinal));
  }
}

}  // namespace rondel::cuda
