// The memory, stream and copies that the resident kernel and cuDNN are both timed with.
#pragma once

#include <cuda_runtime_api.h>

#include <cstring>
#include <stdexcept>
#include <string>

#include "machine.h"

namespace rondel::gpu_bench {

inline void expect_success(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  (void)cudaGetLastError();
  throw std::runtime_error(std::string(call) + " failed with " + cudaGetErrorName(status));
}

class GpuQueue {
 public:
  GpuQueue() {
    expect_success(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreate");
  }
  ~GpuQueue() { (void)cudaStreamDestroy(stream_); }
  GpuQueue(const GpuQueue&) = delete;
  GpuQueue& operator=(const GpuQueue&) = delete;

  [[nodiscard]] cudaStream_t stream() const noexcept { return stream_; }

  // It holds NaN.
  [[nodiscard]] DeviceMemory allocate(std::size_t bytes) const {
    void* data = nullptr;
    expect_success(cudaMalloc(&data, bytes + 1), "cudaMalloc");
    DeviceMemory memory(static_cast<std::byte*>(data), cudaFree);
    expect_success(cudaMemsetAsync(data, 0xff, bytes, stream_), "cudaMemsetAsync");
    return memory;
  }

  void write(void* to, std::span<const std::byte> bytes) const {
    copy(to, bytes.data(), bytes.size());
    synchronise();
  }

  [[nodiscard]] DeviceMemory upload(std::span<const std::byte> bytes) const {
    DeviceMemory memory = allocate(bytes.size());
    write(memory.get(), bytes);
    return memory;
  }

  // Goes from host memory to host memory through pinned memory, as a session's run does.
  template <class Enqueue>
  void round_trip(const Transfers& transfers, const Enqueue& enqueue) {
    const auto& [input, device_input, device_output, output] = transfers;
    if (input.size() + output.size() > pinned_bytes_) {
      void* data = nullptr;
      expect_success(cudaMallocHost(&data, input.size() + output.size()), "cudaMallocHost");
      pinned_.reset(static_cast<std::byte*>(data), cudaFreeHost);
      pinned_bytes_ = input.size() + output.size();
    }
    std::byte* pinned_output = pinned_.get() + input.size();
    std::memcpy(pinned_.get(), input.data(), input.size());
    copy(device_input, pinned_.get(), input.size());
    enqueue();
    copy(pinned_output, device_output, output.size());
    synchronise();
    std::memcpy(output.data(), pinned_output, output.size());
  }

 private:
  void copy(void* to, const void* from, std::size_t bytes) const {
    expect_success(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_), "cudaMemcpyAsync");
  }
  void synchronise() const {
    expect_success(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
  }

  cudaStream_t stream_ = nullptr;
  std::shared_ptr<std::byte> pinned_;
  std::size_t pinned_bytes_ = 0;
};

}  // namespace rondel::gpu_bench
