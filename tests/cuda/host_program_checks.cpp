// rondel beside a program that uses CUDA itself.
#include <cuda_runtime_api.h>

#include <stop_token>
#include <thread>

#include "checks.h"
#include "copy_launch.h"
#include "rondel/gpu_fault.h"

namespace rondel::cuda {

void check_host_program(Checker& checker) {
  const Case c = TimedShape{"", "lstm", 3, 20, 60}.build();
  const Expectation expected(c);
  const auto use_a_session = [&] {
    checker.expect_close("a new session", [&] {
      checker.compare(expected, checker.open(c.model), 3);
      return 0.0;
    });
  };

  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) != cudaSuccess ||
      cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) != cudaSuccess) {
    return checker.complain("the host's capture", "it could not begin");
  }
  std::jthread(use_a_session).join();
  if (const cudaError_t ended = cudaStreamEndCapture(stream, &graph); ended != cudaSuccess)
    checker.complain("the host's capture", cudaGetErrorName(ended));

  const std::jthread host([](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::yield()) (void)cudaDeviceSynchronize();
  });
  for (int i = 0; i < 10; ++i) use_a_session();
  if (const auto fault = gpu_fault()) checker.complain("the host's synchronisation", *fault);
}

void check_fault(Checker& checker) {
  const std::shared_ptr<Device> device = open_gpu(0);
  const std::unique_ptr<Stream> stream = device->make_stream();
  Launch stray = copy_launch(nullptr, nullptr, 0);
  stray.ops[0].items = stray.ops[0].map.count = 1;
  try {
    stream->launch(stray);
    stream->synchronise();
    checker.complain("a kernel that reads address 0", "it did not fail");
  } catch (const Error& error) {
    if (!gpu_fault()) checker.complain(error.what(), "gpu_fault() does not report it");
  }
}

}  // namespace rondel::cuda
