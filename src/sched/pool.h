// The process's one pool of workers, and how a job borrows some.
#pragma once

#include <array>
#include <atomic>
#include <string>

#include "base/function_ref.h"

namespace rondel::sched {

// The most threads that work on one run, the caller included.
inline constexpr int kMaxThreads = 64;

struct Worker;

// The threads on one job. Its owner has seat 0, and idle workers of the pool fill the others. The
// pool grows to the largest crew asked for. Help is never guaranteed, since other jobs may hold
// every worker, so the owner must be able to finish alone.
class Crew {
 public:
  // A worker calls `help` with its seat, and goes back to the pool when that returns. It must not
  // throw, and must return soon once the job is over.
  Crew(int seats, FunctionRef<void(int)> help) noexcept;
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  // Withdraws invitations not yet taken up and waits for the helpers to leave, after which all
  // that they wrote is visible.
  ~Crew();

  // Invites idle workers to the empty seats. Any member may call it.
  void recruit() noexcept;

 private:
  friend struct Worker;

  // Left uninitialised beyond seat_count_, so that a small crew is cheap; hence atomic_ref.
  struct Seat {
    Crew* crew;
    Worker* worker;  // The last one invited.
    bool taken;
  };

  void vacate(Seat& seat) noexcept;

  FunctionRef<void(int)> help_;
  int seat_count_;
  std::atomic<int> helpers_{0};  // Invited or at work.
  std::array<Seat, kMaxThreads> seats_;
};

// Whether that many threads outnumber the cores that the process had when it first asked.
[[nodiscard]] bool is_crowd(int threads) noexcept;

// For a job whose crews nest, and so need more workers than any one of them asks for.
void reserve_workers(int workers) noexcept;

// How many workers this process has started.
[[nodiscard]] int pool_size() noexcept;
// A line for people.
[[nodiscard]] std::string describe_pool();

}  // namespace rondel::sched
