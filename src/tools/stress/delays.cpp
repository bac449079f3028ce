// Every atomic here is relaxed. Anything stronger would order the threads that it is meant to
// disturb, and hide their races from ThreadSanitizer.
#include "tools/stress/delays.h"

#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include "base/memory.h"
#include "sched/pool.h"
#include "tools/stress/rng.h"

namespace rondel::stress {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

class Disturber final : public sched::Inspector {
 public:
  void at(sched::RacyPoint point) noexcept override {
    thread_local const int thread = threads_.fetch_add(1, kRelaxed);
    thread_local Rng rng(mix(thread, std::chrono::steady_clock::now().time_since_epoch().count()));
    if (point == sched::RacyPoint::kTaskStart)
      counts_[thread % counts_.size()].tasks.fetch_add(1, kRelaxed);
    const int odds = odds_[static_cast<int>(point)].load(kRelaxed);
    if (odds == 0 || !rng.one_in(odds)) return;
    const int kind = rng.pick(0, 3);
    if (kind < 2 || long_delays_left_.load(kRelaxed) <= 0) {
      for (int spins = rng.pick(0, 200); spins > 0; --spins) asm volatile("");
      return;
    }
    long_delays_left_.fetch_sub(1, kRelaxed);
    // The longest sleep outlasts the time for which an idle thread stays awake.
    kind == 2 ? std::this_thread::yield()
              : std::this_thread::sleep_for(std::chrono::microseconds(rng.pick(1, 500)));
  }

  void opened(sched::LiveRun& run) noexcept override {
    for (std::atomic<sched::LiveRun*>& place : runs_) {
      sched::LiveRun* empty = nullptr;
      if (place.compare_exchange_strong(empty, &run, kRelaxed)) return;
    }
  }

  void closed(sched::LiveRun& run) noexcept override {
    for (std::atomic<sched::LiveRun*>& place : runs_) {
      if (place.load(kRelaxed) == &run) return place.store(nullptr, kRelaxed);
    }
  }

  // Delays everywhere mostly cancel out, so one kind of point gets many more than the rest.
  void choose(Rng rng) noexcept {
    const int elsewhere = rng.among({0, 0, 1000, 50});
    for (std::atomic<int>& odds : odds_) odds.store(elsewhere, kRelaxed);
    if (!rng.one_in(5)) odds_[rng.next() % odds_.size()].store(rng.among({1, 4, 30}), kRelaxed);
    long_delays_left_.store(rng.among({30, 300}), kRelaxed);  // Or a long case would never end.
  }

  void insist_on(sched::RacyPoint point) noexcept {
    odds_[static_cast<int>(point)].store(1, kRelaxed);
  }

  [[nodiscard]] std::int64_t tasks() const noexcept {
    std::int64_t sum = 0;
    for (const Count& count : counts_) sum += count.tasks.load(kRelaxed);
    return sum;
  }

  [[nodiscard]] std::string dump() const {
    std::string text = sched::describe_pool();
    for (const std::atomic<sched::LiveRun*>& place : runs_) {
      if (sched::LiveRun* run = place.load(kRelaxed)) text += run->dump();
    }
    return text;
  }

 private:
  struct alignas(kCacheLineBytes) Count {
    std::atomic<std::int64_t> tasks{0};
  };

  std::array<Count, 64> counts_;
  std::array<std::atomic<int>, sched::kRacyPoints> odds_{};  // One in this many; 0 for none.
  std::array<std::atomic<sched::LiveRun*>, 128> runs_{};     // A dump leaves out any more.
  std::atomic<int> threads_{0};
  alignas(kCacheLineBytes) std::atomic<int> long_delays_left_{0};
};

constinit Disturber disturber;

}  // namespace

void install_inspector() { sched::Inspector::installed = &disturber; }
void choose_delays(std::uint64_t seed) noexcept { disturber.choose(Rng(seed)); }
void delay_always_at(sched::RacyPoint point) noexcept { disturber.insist_on(point); }
std::int64_t tasks_so_far() noexcept { return disturber.tasks(); }
std::string dump_scheduler() { return disturber.dump(); }

}  // namespace rondel::stress
