#include "primitives/weight_cache.h"

#include "kernels/narrow.h"

namespace rondel::ops {
namespace {

PackedWeights pack_constant(const Tensor& weights, const kernels::WeightLayout& layout, Index count,
                            const kernels::Kernels& table, kernels::Precision wanted) {
  const std::span<const float> source = weights.values<float>();
  const Index panel = table.panel();
  const Index panels = count * ceil_div(layout.columns, panel);
  Tensor floats(DType::kFloat32, {panels, layout.depth, panel});
  float* packed = floats.mutable_values<float>().data();
  pack_matrices(source.data(), std::ssize(source), layout, count, panel, packed);
  const kernels::Precision precision =
      kernels::precision_for(floats.values<float>(), layout.depth, panel, wanted);
  if (precision == kernels::Precision::kFp32) return {weights, std::move(floats), precision};
  const Index panel_bytes = panel * kernels::column_bytes(layout.depth, precision);
  Tensor narrow(DType::kUint8, {panels, panel_bytes});
  for (Index i = 0; i < panels; ++i) {
    kernels::narrow_weights(packed + i * layout.depth * panel, layout.depth, table, precision,
                            narrow.mutable_bytes().data() + i * panel_bytes);
  }
  return {weights, std::move(narrow), precision};
}

}  // namespace

void pack_matrices(const float* source, Index source_floats, const kernels::WeightLayout& layout,
                   Index count, Index panel, float* packed) noexcept {
  for (Index i = 0; i < count; ++i) {
    kernels::pack_weights(source + i * (source_floats / count), layout, panel,
                          packed + i * kernels::packed_floats(layout, panel));
  }
}

std::shared_ptr<const PackedWeights> WeightCache::packed(const Tensor& weights,
                                                         const kernels::WeightLayout& layout,
                                                         Index count, const kernels::Kernels& table,
                                                         kernels::Precision wanted) {
  return find_or_make(
      {reinterpret_cast<Index>(weights.bytes().data()), layout.depth, layout.columns,
       layout.depth_stride, layout.column_stride, layout.units, layout.gates, layout.lanes,
       layout.has_gates_in_depth ? 1 : 0, count, table.panel(), static_cast<Index>(wanted)},
      [&] { return pack_constant(weights, layout, count, table, wanted); });
}

std::shared_ptr<const PackedWeights> WeightCache::packed_levels(const Tensor& weights,
                                                                const std::array<Index, 4>& form,
                                                                FunctionRef<Tensor()> pack) {
  // No key of float weights has a panel of 0.
  return find_or_make(
      {reinterpret_cast<Index>(weights.bytes().data()), form[0], form[1], form[2], form[3]}, [&] {
        return PackedWeights{weights, pack(), kernels::Precision::kInt8};
      });
}

std::shared_ptr<const PackedWeights> WeightCache::derived(const Tensor& weights, Key key,
                                                          Index floats,
                                                          FunctionRef<void(float*)> fill) {
  key.insert(key.end(), {reinterpret_cast<Index>(weights.bytes().data()), floats,
                         std::ssize(weights.bytes())});
  return find_or_make(key, [&] {
    Tensor result(DType::kFloat32, {floats});
    fill(result.mutable_values<float>().data());
    return PackedWeights{weights, std::move(result), kernels::Precision::kFp32};
  });
}

std::shared_ptr<const PackedWeights> WeightCache::find_or_make(const Key& key,
                                                               FunctionRef<PackedWeights()> make) {
  const auto lock = mutex_.lock_or_reset(entries_);
  if (entries_.size() >= sweep_at_) {
    std::erase_if(entries_, [](const auto& item) { return item.second.expired(); });
    sweep_at_ = 2 * entries_.size() + 1;
  }
  std::weak_ptr<const PackedWeights>& slot = entries_[key];
  std::shared_ptr<const PackedWeights> entry = slot.lock();
  if (!entry) slot = entry = std::make_shared<const PackedWeights>(make());
  return entry;
}

}  // namespace rondel::ops
