#include "ops/weight_cache.h"

namespace rondel::ops {

void pack_matrices(const float* source, Index source_floats, const kernels::WeightLayout& layout,
                   Index count, Index panel, float* packed) noexcept {
  for (Index i = 0; i < count; ++i) {
    kernels::pack_weights(source + i * (source_floats / count), layout, panel,
                          packed + i * kernels::packed_floats(layout, panel));
  }
}

std::shared_ptr<const float> WeightCache::packed(const Tensor& weights,
                                                 const kernels::WeightLayout& layout, Index count,
                                                 Index panel) {
  const std::span<const float> source = weights.values<float>();
  const std::lock_guard lock(mutex_);
  if (entries_.size() >= sweep_at_) {
    std::erase_if(entries_, [](const auto& item) { return item.second.expired(); });
    sweep_at_ = 2 * entries_.size() + 1;
  }
  std::weak_ptr<const Entry>& slot = entries_[{
      reinterpret_cast<Index>(source.data()), layout.depth, layout.columns, layout.depth_stride,
      layout.column_stride, layout.units, layout.gates, layout.lanes, count, panel}];
  std::shared_ptr<const Entry> entry = slot.lock();
  if (!entry) {
    Tensor copy(DType::kFloat32, {count, kernels::packed_floats(layout, panel)});
    pack_matrices(source.data(), std::ssize(source), layout, count, panel,
                  copy.mutable_values<float>().data());
    slot = entry = std::make_shared<const Entry>(Entry{weights, std::move(copy)});
  }
  return {entry, entry->packed.values<float>().data()};
}

}  // namespace rondel::ops
