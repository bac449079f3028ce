#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "sched/inspector.h"

namespace rondel::sched {

// Lets one thread sleep until others make a condition true. Waking a thread that is awake costs one
// load. The condition must be written and read with seq_cst: then either the waker sees asleep_,
// or the sleeper sees the condition.
class Sleeper {
 public:
  // May also return early, with the condition false.
  template <class Condition>
  void sleep_unless(const Condition& condition) {
    racy_point(RacyPoint::kFallAsleep);
    std::unique_lock lock(mutex_);
    asleep_.store(true, std::memory_order_seq_cst);  // Seq_cst: pairs with the load in wake().
    if (!condition()) {
      racy_point(RacyPoint::kFallAsleep);
      woken_.wait(lock);
    }
    asleep_.store(false, std::memory_order_relaxed);  // Relaxed: a stale true costs one notify.
  }

  void wake() {
    if (!asleep_.load(std::memory_order_seq_cst)) return;
    racy_point(RacyPoint::kWake);
    { const std::lock_guard lock(mutex_); }  // The sleeper is now waiting, or has left.
    woken_.notify_one();
  }

  [[nodiscard]] bool is_asleep() const noexcept { return asleep_.load(); }

 private:
  std::atomic<bool> asleep_{false};
  std::mutex mutex_;
  std::condition_variable woken_;
};

}  // namespace rondel::sched
