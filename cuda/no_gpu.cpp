// In place of gpu.cpp, in a build without the CUDA toolkit.
#include "base/fail.h"
#include "cuda/device.h"

namespace rondel::cuda {

std::shared_ptr<Device> open_gpu(int ordinal, const Thresholds& /*thresholds*/) {
  fail(ErrorCode::kUnsupported, "cannot use GPU {}: rondel was built without the CUDA toolkit",
       ordinal);
}

}  // namespace rondel::cuda
