#include "cuda/resident_weights.h"

#include <vector>

namespace rondel::cuda {
namespace {

std::vector<float> columns_of(std::span<const float> source, const Packing& packing) {
  const auto& [layout, column_floats] = packing;
  std::vector<float> columns(layout.columns * column_floats, 0.0F);
  for (Index column = 0; column < layout.columns; ++column) {
    const Index start = layout.column_offset(column);
    for (Index k = 0; k < layout.depth && start >= 0; ++k)
      columns[column * column_floats + k] = source[start + k * layout.depth_stride];
  }
  return columns;
}

}  // namespace

Memory ResidentWeights::get(const Tensor& constant, const std::optional<Packing>& packing) {
  const auto [layout, column_floats] = packing.value_or(Packing{});
  const auto lock = mutex_.lock_or_reset(entries_);
  if (entries_.size() >= sweep_at_) {
    std::erase_if(entries_, [](const auto& item) { return item.second.expired(); });
    sweep_at_ = 2 * entries_.size() + 1;
  }
  auto& known =
      entries_[{reinterpret_cast<Index>(constant.bytes().data()), std::ssize(constant.bytes()),
                layout.depth, layout.columns, layout.depth_stride, layout.gates, column_floats}];
  std::shared_ptr<const Entry> entry = known.lock();
  if (!entry) {
    const std::vector<float> columns =
        packing ? columns_of(constant.values<float>(), *packing) : std::vector<float>{};
    known = entry = std::make_shared<const Entry>(Entry{
        constant, device_.upload(packing ? std::as_bytes(std::span(columns)) : constant.bytes())});
  }
  return {entry, entry->copy.get()};
}

}  // namespace rondel::cuda
