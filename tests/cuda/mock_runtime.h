// A CUDA runtime, driver and cuBLAS on the CPU, which a program links in place of NVIDIA's. Work
// runs as soon as it is enqueued, since ordering is the simulator's job. What this keeps to are
// NVIDIA's rules on contexts, captures and sticky errors.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rondel::cuda {

struct MockGpu {
  std::pair<int, int> capability{9, 0};
  bool has_context = false;
  bool runs_the_kernels = true;
  std::size_t free_bytes = std::numeric_limits<std::size_t>::max();
  cudaError_t sticky_error = cudaSuccess;
  std::size_t blas_workspace_bytes = 0;  // The latest that was set.
  int replays = 0;
};

// Change it only while no other thread calls CUDA.
struct MockMachine {
  std::vector<MockGpu> gpus{{}, {}};
  std::string cublas_folder;  // Empty for the loader's path.
  // Called with the name of each function of the runtime or cuBLAS, before that does anything.
  std::function<void(std::string_view)> before_call;
};

[[nodiscard]] MockMachine& mock_machine();

// A copy that starts with this float puts the GPU into a sticky error, as a kernel's fault would.
// That lets a test outside the process cause one.
inline constexpr float kFaultingInput = 0x1p100F;

}  // namespace rondel::cuda
