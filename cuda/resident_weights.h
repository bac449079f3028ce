#pragma once

#include <array>
#include <map>
#include <mutex>
#include <optional>

#include "cuda/device.h"
#include "kernels/pack.h"
#include "rondel/tensor.h"

namespace rondel::cuda {

// A session's constants on the device, so that its plans for different shapes share one copy. That
// lives as long as some plan holds it. Safe to call from many threads.
class ResidentWeights {
 public:
  explicit ResidentWeights(Device& device) : device_(device) {}

  // As it is, or with a packing as [columns, depth], with zeros for the padding.
  [[nodiscard]] Memory get(const Tensor& constant,
                           const std::optional<kernels::WeightLayout>& packing);

 private:
  struct Entry {
    Tensor source;  // Held so that its address, which is in the key, is not reused.
    Memory copy;
  };

  Device& device_;
  std::mutex mutex_;
  std::map<std::array<Index, 6>, std::weak_ptr<const Entry>> entries_;
  std::size_t sweep_at_ = 0;
};

}  // namespace rondel::cuda
