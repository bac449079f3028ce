#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "tools/serve/job.h"
#include "tools/serve/sequence.h"

namespace rondel::serve {

// The sequences of one model that this server knows, for one thread. As in Triton, an id may have a
// sequence on each version. Ended sequences stay for a while if their last chunk can be repeated.
class SequenceTable {
 public:
  // The sequence that the job's chunk belongs to, or null. For a request that names no version it
  // is the one that such requests last advanced, whichever version that began on.
  [[nodiscard]] Sequence* find(const Job& job);
  // True if the job would start a sequence on a version where its id has an open one, while find()
  // gives another.
  [[nodiscard]] bool is_start_in_doubt(const Job& job);
  // Puts the sequence, which the job has advanced or started, in the place of what find() gives.
  void put(const Job& job, Sequence next);

  // Drops the sequences that were due by `time`, and the ended ones beyond `max_ended`.
  void expire(Clock::time_point time, std::int64_t max_ended,
              const std::function<void(const std::string& id, const Sequence&)>& on_open_expired);
  [[nodiscard]] std::optional<Clock::time_point> next_expiry() const;
  [[nodiscard]] std::int64_t open_count() const noexcept { return std::ssize(open_); }

 private:
  struct Entry;
  using Item = std::pair<const std::string, Entry>;
  using Expiries = std::multimap<Clock::time_point, Item*>;
  struct Entry {
    Sequence sequence;
    bool is_unversioned = false;  // A request that named no version has advanced it.
    Expiries::iterator expiry{};
  };

  [[nodiscard]] Item* item_for(const Job& job);
  [[nodiscard]] Item* item_on(const std::string& id, const std::string& version);
  [[nodiscard]] Expiries& expiries_of(const Sequence& sequence) {
    return sequence.is_open ? open_ : ended_;
  }
  void erase(Item* item);

  std::unordered_multimap<std::string, Entry> entries_;
  Expiries open_;
  Expiries ended_;
};

}  // namespace rondel::serve
