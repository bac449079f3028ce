#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>

#include "base/fork.h"
#include "compile/plan.h"

namespace rondel::runtime {

// The plans used most recently. Safe to call from many threads.
class PlanCache {
 public:
  static constexpr std::size_t kCapacity = 256;

  // make() runs without the lock, so calls with known shapes never wait for planning.
  template <class Make>
  [[nodiscard]] std::shared_ptr<const Plan> get(const std::string& key, const Make& make) {
    auto lock = mutex_.lock_or_reset(entries_);
    if (const auto found = entries_.find(key); found != entries_.end()) {
      found->second.last_use = ++clock_;
      return found->second.plan;
    }
    lock.unlock();
    std::shared_ptr<const Plan> plan = make();
    lock.lock();
    entries_[key] = {plan, ++clock_};
    if (entries_.size() > kCapacity) {
      entries_.erase(
          std::ranges::min_element(entries_, {}, [](const auto& e) { return e.second.last_use; }));
    }
    return plan;
  }

 private:
  struct Entry {
    std::shared_ptr<const Plan> plan;
    std::uint64_t last_use = 0;
  };

  Mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
  std::uint64_t clock_ = 0;
};

}  // namespace rondel::runtime
