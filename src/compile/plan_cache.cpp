#include "compile/plan_cache.h"

#include <algorithm>

namespace rondel::runtime {

std::shared_ptr<const Plan> PlanCache::find(const Shape& key, const Shape& lengths) {
  const auto lock = mutex_.lock_or_reset(entries_, size_);
  const auto found = entries_.find(key);
  if (found == entries_.end()) return nullptr;
  for (Entry& entry : found->second) {
    if (entry.plan->lengths != lengths &&
        !Binding(entry.plan->source->lengths, lengths).passes_guards())
      continue;
    entry.last_use = ++clock_;
    return entry.plan;
  }
  return nullptr;
}

void PlanCache::keep(const Shape& key, std::shared_ptr<const Plan> plan) {
  const auto lock = mutex_.lock_or_reset(entries_, size_);
  std::vector<Entry>& alike = entries_[key];
  const auto old = std::ranges::find_if(
      alike, [&](const Entry& entry) { return entry.plan->source == plan->source; });
  if (old != alike.end()) return old->plan.swap(plan);
  alike.push_back({std::move(plan), ++clock_});
  if (++size_ > kCapacity) drop_oldest();
}

void PlanCache::drop_oldest() {
  std::uint64_t oldest = clock_;
  for (const auto& [key, alike] : entries_) {
    for (const Entry& entry : alike) oldest = std::min(oldest, entry.last_use);
  }
  for (auto& [key, alike] : entries_)
    size_ -= std::erase_if(alike, [&](const Entry& entry) { return entry.last_use == oldest; });
  std::erase_if(entries_, [](const auto& item) { return item.second.empty(); });
}

}  // namespace rondel::runtime
