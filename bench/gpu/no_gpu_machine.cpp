// In place of gpu_machine.cu, in a build without the CUDA toolkit.
#include <stdexcept>

#include "machine.h"

namespace rondel::gpu_bench {

std::unique_ptr<Machine> open_gpu_machine() {
  throw std::runtime_error("this program was built without the CUDA toolkit");
}

}  // namespace rondel::gpu_bench
