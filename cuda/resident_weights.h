#pragma once

#include <array>
#include <map>
#include <optional>

#include "base/fork.h"
#include "cuda/device.h"
#include "kernels/pack.h"
#include "rondel/tensor.h"

namespace rondel::cuda {

// A matrix stored as its columns, `column_floats` apart, with zeros for all padding.
struct Packing {
  kernels::WeightLayout layout{};
  Index column_floats = 0;
};

// A session's constants on the device, so that its plans for different shapes share one copy. That
// lives as long as some plan holds it. Safe to call from many threads.
class ResidentWeights {
 public:
  explicit ResidentWeights(Device& device) : device_(device) {}

  [[nodiscard]] Memory get(const Tensor& constant, const std::optional<Packing>& packing);

 private:
  struct Entry {
    Tensor source;  // Held so that its address, which is in the key, is not reused.
    Memory copy;
  };

  Device& device_;
  Mutex mutex_;
  std::map<std::array<Index, 7>, std::weak_ptr<const Entry>> entries_;
  std::size_t sweep_at_ = 0;
};

}  // namespace rondel::cuda
