// In place of gpu.cpp and gpu_state.cpp, in a build without the CUDA toolkit.
#include "base/fail.h"
#include "cuda/device.h"
#include "rondel/gpu_fault.h"

namespace rondel {

std::shared_ptr<cuda::Device> cuda::open_gpu(int ordinal, const Thresholds& /*thresholds*/) {
  fail(ErrorCode::kUnsupported, "cannot use GPU {}: rondel was built without the CUDA toolkit",
       ordinal);
}

std::optional<std::string> gpu_fault() { return std::nullopt; }

}  // namespace rondel
