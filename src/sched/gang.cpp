#include "sched/gang.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/memory.h"
#include "sched/backoff.h"
#include "sched/inspector.h"
#include "sched/pool.h"

namespace rondel::sched {
namespace {

class Gang {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only the claims in use are set.
  Gang(int parts, int seats, Index rounds, FunctionRef<void(Index, int)> body) noexcept
      : parts_(parts), seats_(seats), is_crowded_(is_crowd(seats)), rounds_(rounds), body_(body) {
    for (int part = 0; part < parts; ++part) claims_[part].next_round = 0;
  }

  void work(int seat) noexcept {
    bool covering = false;  // Another part was left to this thread last time, so look at once.
    // Neighbouring parts, so that a thread reads what it wrote in the operator before, however many
    // parts each of them has.
    const Range own = share_of(parts_, seat, seats_);
    for (Index round = current_round(); round < rounds_; round = current_round()) {
      for (Index part = own.begin; part < own.end; ++part) try_run(round, static_cast<int>(part));
      Backoff backoff(is_crowded_);
      for (bool looked = false; done() < (round + 1) * parts_; backoff.pause()) {
        if (!looked && (covering || backoff.polls() == kPatiencePolls)) {
          covering = take_over(round, own);
          looked = true;
        }
        if (looked && seat != 0 && round + 1 == rounds_) return;  // Nothing is left to claim.
      }
    }
  }

 private:
  // Looking at another part's claim takes its cache line away, so wait some 1 µs before that.
  static constexpr int kPatiencePolls = 48;

  struct alignas(kCacheLineBytes) Claim {
    Index next_round;
  };

  // Acquire: pairs with try_run(), so the finished parts' outputs are whole.
  [[nodiscard]] Index done() const noexcept { return done_.load(std::memory_order_acquire); }
  [[nodiscard]] Index current_round() const noexcept { return done() / parts_; }

  bool try_run(Index round, int part) noexcept {
    const std::atomic_ref next_round(claims_[part].next_round);
    Index expected = round;
    // Relaxed: the claim only picks one thread. Data is ordered by done_.
    if (next_round.load(std::memory_order_relaxed) != round) return false;
    racy_point(RacyPoint::kClaim);
    if (!next_round.compare_exchange_strong(expected, round + 1, std::memory_order_relaxed))
      return false;
    body_(round, part);
    racy_point(RacyPoint::kClaim);
    done_.fetch_add(1, std::memory_order_release);  // Release: pairs with done().
    return true;
  }

  // From the last part of another thread's share, which that thread would reach last.
  bool take_over(Index round, Range own) noexcept {
    bool took = false;
    for (Index part = own.begin + parts_ - 1; part >= own.end; --part)
      took |= try_run(round, static_cast<int>(part % parts_));
    return took;
  }

  const int parts_;
  const int seats_;
  const bool is_crowded_;
  const Index rounds_;
  const FunctionRef<void(Index, int)> body_;
  alignas(kCacheLineBytes) std::atomic<Index> done_{0};  // Parts finished, over all rounds.
  std::array<Claim, kMaxThreads> claims_;
};

}  // namespace

void run_rounds(int parts, Index rounds, FunctionRef<void(Index, int)> body,
                int max_threads) noexcept {
  const int seats = std::min(parts, max_threads);
  if (seats == 1) {
    for (Index round = 0; round < rounds; ++round) {
      for (int part = 0; part < parts; ++part) body(round, part);
    }
    return;
  }
  Gang gang(parts, seats, rounds, body);
  const auto help = [&gang](int seat) { gang.work(seat); };
  Crew crew(seats, help);
  crew.recruit();
  gang.work(0);
}

}  // namespace rondel::sched
