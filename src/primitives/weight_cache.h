#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "base/fork.h"
#include "base/function_ref.h"
#include "base/weight_arena.h"
#include "kernels/kernels.h"
#include "kernels/pack.h"
#include "rondel/tensor.h"

namespace rondel::ops {

struct PackedWeights {
  Tensor source;  // Held so that its address, which is in the cache's key, is not reused.
  Tensor packed;
  kernels::Precision precision;
};

struct PackingOptions {
  int threads = 1;
  // Where float32 is wanted, weights that float16 holds exactly may be stored as that. Their
  // products have the same bits.
  bool may_halve = false;
};

// Packed copies of a session's weights, so that its plans for different shapes share them. A copy
// lives as long as some plan holds it, or as the weights do if it has taken their place in their
// WeightStore. Safe to call from many threads.
class WeightCache {
 public:
  // `count` matrices that lie one after another in `weights`, each packed. See precision_for().
  [[nodiscard]] std::shared_ptr<const PackedWeights> packed(
      const Tensor& weights, const kernels::WeightLayout& layout, Index count,
      const kernels::Kernels& table, kernels::Precision wanted = kernels::Precision::kFp32,
      const PackingOptions& options = {});
  // What `pack` makes of 8-bit weights. `form` tells it from other forms of the same weights.
  [[nodiscard]] std::shared_ptr<const PackedWeights> packed_levels(const Tensor& weights,
                                                                   const std::array<Index, 4>& form,
                                                                   FunctionRef<Tensor()> pack);
  // Call it when a plan is whole, to give back the memory that was held for more weights.
  void trim();

  // The first entry of a key for derived(), whose others are all that the result depends on.
  static constexpr Index kWinograd = -1;
  static constexpr Index kSortedByPhase = -2;
  using Key = std::vector<Index>;
  // That many floats, which `fill` works out from the weights.
  [[nodiscard]] std::shared_ptr<const PackedWeights> derived(const Tensor& weights, Key key,
                                                             Index floats,
                                                             FunctionRef<void(float*)> fill);

 private:
  std::shared_ptr<const PackedWeights> find_or_make(const Key& key,
                                                    FunctionRef<PackedWeights()> make);

  Mutex mutex_;
  std::map<Key, std::weak_ptr<const PackedWeights>> entries_;
  std::size_t sweep_at_ = 0;
  WeightArena arena_;
};

// Packs `count` matrices into count · packed_floats() floats.
void pack_matrices(const float* source, Index source_floats, const kernels::WeightLayout& layout,
                   Index count, const kernels::Kernels& table, float* packed) noexcept;

}  // namespace rondel::ops
