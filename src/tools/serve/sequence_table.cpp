#include "tools/serve/sequence_table.h"

#include <algorithm>
#include <utility>

namespace rondel::serve {

SequenceTable::Item* SequenceTable::item_on(const std::string& id, const std::string& version) {
  for (auto [item, end] = entries_.equal_range(id); item != end; ++item) {
    if (item->second.sequence.version_number == version) return &*item;
  }
  return nullptr;
}

SequenceTable::Item* SequenceTable::item_for(const Job& job) {
  const std::string& id = job.request.sequence;
  if (!job.wanted_version.empty()) return item_on(id, job.wanted_version);
  Item* found = nullptr;
  for (auto [item, end] = entries_.equal_range(id); item != end; ++item) {
    const Entry& entry = item->second;
    if (entry.is_unversioned) return &*item;
    if (entry.sequence.version_number == job.version->number() ||
        (found == nullptr && !job.request.starts)) {
      found = &*item;
    }
  }
  return found;
}

Sequence* SequenceTable::find(const Job& job) {
  Item* item = item_for(job);
  return item == nullptr ? nullptr : &item->second.sequence;
}

bool SequenceTable::is_start_in_doubt(const Job& job) {
  if (!job.request.starts || !job.wanted_version.empty()) return false;
  const Item* target = item_on(job.request.sequence, job.version->number());
  return target != nullptr && target->second.sequence.is_open && target != item_for(job);
}

void SequenceTable::put(const Job& job, Sequence next) {
  Item* item = item_for(job);
  if (item == nullptr || item->second.sequence.version_number != next.version_number) {
    erase(item_on(job.request.sequence, next.version_number));
  }
  if (!next.is_open && !next.digest) return erase(item);
  const Clock::time_point expiry = Clock::now() + ticks(job.version->sequence_timeout());
  Expiries& expiries = expiries_of(next);
  if (item == nullptr) {
    item = &*entries_.emplace(job.request.sequence, Entry{});
    item->second.expiry = expiries.emplace_hint(expiries.end(), expiry, item);
  } else {
    // The node is reused, so that nothing can fail once a stream has advanced.
    auto node = expiries_of(item->second.sequence).extract(item->second.expiry);
    node.key() = expiry;
    item->second.expiry = expiries.insert(expiries.end(), std::move(node));
  }
  item->second.sequence = std::move(next);
  item->second.is_unversioned |= job.wanted_version.empty();
}

void SequenceTable::erase(Item* item) {
  if (item == nullptr) return;
  expiries_of(item->second.sequence).erase(item->second.expiry);
  const auto [first, end] = entries_.equal_range(item->first);
  entries_.erase(std::find_if(first, end, [&](const Item& other) { return &other == item; }));
}

void SequenceTable::expire(
    Clock::time_point time, std::int64_t max_ended,
    const std::function<void(const std::string& id, const Sequence&)>& on_open_expired) {
  while (!ended_.empty() && (ended_.begin()->first <= time || std::ssize(ended_) > max_ended))
    erase(ended_.begin()->second);
  while (!open_.empty() && open_.begin()->first <= time) {
    Item* item = open_.begin()->second;
    on_open_expired(item->first, item->second.sequence);
    erase(item);
  }
}

std::optional<Clock::time_point> SequenceTable::next_expiry() const {
  std::optional<Clock::time_point> next;
  for (const Expiries* expiries : {&open_, &ended_}) {
    if (!expiries->empty())
      next = std::min(next.value_or(Clock::time_point::max()), expiries->begin()->first);
  }
  return next;
}

}  // namespace rondel::serve
