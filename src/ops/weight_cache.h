#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>

#include "kernels/pack.h"
#include "rondel/tensor.h"

namespace rondel::ops {

// Packed copies of a session's weights, so that its plans for different shapes share them. A copy
// lives as long as some plan holds it. Safe to call from many threads.
class WeightCache {
 public:
  // `count` matrices that lie one after another in `weights`, each packed.
  [[nodiscard]] std::shared_ptr<const float> packed(const Tensor& weights,
                                                    const kernels::WeightLayout& layout,
                                                    Index count, Index panel);

 private:
  struct Entry {
    Tensor source;  // Held so that its address, which is in the key, is not reused.
    Tensor packed;
  };

  std::mutex mutex_;
  std::map<std::array<Index, 10>, std::weak_ptr<const Entry>> entries_;
  std::size_t sweep_at_ = 0;
};

// Packs `count` matrices into count · packed_floats() floats.
void pack_matrices(const float* source, Index source_floats, const kernels::WeightLayout& layout,
                   Index count, Index panel, float* packed) noexcept;

}  // namespace rondel::ops
