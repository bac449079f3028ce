#pragma once

#include <chrono>
#include <thread>

namespace rondel::sched {

// Paces a polling loop. It spins at first, since work usually comes within microseconds, and then
// yields, in case the thread that it waits for needs this core.
class Backoff {
 public:
  // With more threads than cores, the one that is waited for probably has none, so it hardly spins.
  explicit Backoff(bool is_crowded = false) noexcept
      : spin_polls_(is_crowded ? kCrowdedPolls : kSpinPolls) {}

  void reset() noexcept { polls_ = 0; }

  void pause() noexcept {
    if (polls_ < spin_polls_) {
      ++polls_;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("isb");
#endif
      if (polls_ == spin_polls_) yielding_since_ = Clock::now();
    } else {
      std::this_thread::yield();
    }
  }

  [[nodiscard]] int polls() const noexcept { return polls_; }

  // True once sleeping is the better way to wait.
  [[nodiscard]] bool exhausted() const noexcept {
    return polls_ == spin_polls_ && Clock::now() - yielding_since_ > kYieldTime;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr int kSpinPolls = 1024;   // Some 20 µs.
  static constexpr int kCrowdedPolls = 64;  // Past every wait that is counted in polls.
  // Several times what waking a thread costs, and so longer than the gaps within a run.
  static constexpr std::chrono::microseconds kYieldTime{300};

  int spin_polls_;
  int polls_ = 0;
  Clock::time_point yielding_since_;
};

}  // namespace rondel::sched
