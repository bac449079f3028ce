// How the stress suite reaches into the scheduler. With none installed, a racy point costs one
// load.
#pragma once

#include <string>

namespace rondel::sched {

// Places where what another thread does next decides which way the protocol goes.
enum class RacyPoint {
  kTaskStart,
  kTaskEnd,     // Before its dependents hear of it.
  kArrival,     // Between the reads and writes of a counter.
  kQueued,      // Before others are woken for the task.
  kFallAsleep,  // Between the last look for work and the wait.
  kWake,
  kSeat,    // While a worker is invited, takes its seat or leaves it.
  kClaim,   // Of a gang's part.
  kReport,  // Of an asynchronous operator.
};
inline constexpr int kRacyPoints = static_cast<int>(RacyPoint::kReport) + 1;

class LiveRun {
 public:
  // Its counters and queues, for a run that is stuck. This empties the queues.
  [[nodiscard]] virtual std::string dump() = 0;

 protected:
  ~LiveRun() = default;
};

class Inspector {
 public:
  // Set before the process has a second thread.
  [[gnu::visibility("hidden")]] static inline Inspector* installed = nullptr;

  virtual void at(RacyPoint point) noexcept = 0;
  virtual void opened(LiveRun& run) noexcept = 0;
  virtual void closed(LiveRun& run) noexcept = 0;

 protected:
  ~Inspector() = default;
};

inline void racy_point(RacyPoint point) noexcept {
  if (Inspector::installed != nullptr) [[unlikely]]
    Inspector::installed->at(point);
}

}  // namespace rondel::sched
