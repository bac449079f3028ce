#include "sched/pool.h"

#include <fmt/core.h>
#include <pthread.h>

#include <csignal>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include "base/flush_denormals.h"
#include "base/memory.h"
#include "sched/backoff.h"
#include "sched/cpu_count.h"
#include "sched/sleeper.h"

namespace rondel::sched {

struct alignas(kCacheLineBytes) Worker {
  using Seat = Crew::Seat;

  bool invite(Seat& seat) {
    // Relaxed: only to leave a busy worker's cache line alone.
    if (mailbox.load(std::memory_order_relaxed) != nullptr) return false;
    Seat* idle = nullptr;
    // Seq_cst: publishes the job to the exchange in serve(), and is the condition of its sleep.
    if (!mailbox.compare_exchange_strong(idle, &seat, std::memory_order_seq_cst)) return false;
    racy_point(RacyPoint::kSeat);
    sleeper.wake();
    return true;
  }

  // True if the worker had not taken the seat, and now never will.
  bool withdraw(Seat& seat) noexcept {
    Seat* invited = &seat;
    // Acquire: pairs with invite(), which another member of the crew may have called.
    return mailbox.load(std::memory_order_relaxed) == invited &&
           mailbox.compare_exchange_strong(invited, nullptr, std::memory_order_acquire);
  }

  [[noreturn]] void serve() {
    const FlushDenormals mode;
    Seat busy{};
    for (Backoff backoff;;) {
      Seat* seat = mailbox.load(std::memory_order_relaxed);
      if (seat != nullptr) racy_point(RacyPoint::kSeat);
      // Acquire: pairs with invite(). The seat is read only after this, as it may be withdrawn.
      if (seat != nullptr &&
          mailbox.compare_exchange_strong(seat, &busy, std::memory_order_acquire)) {
        Crew& crew = *seat->crew;
        crew.help_(static_cast<int>(seat - crew.seats_.data()));
        // Relaxed, but before vacate() releases: the owner's next job must find this worker idle.
        mailbox.store(nullptr, std::memory_order_relaxed);
        backoff = Backoff(is_crowd(crew.seat_count_));
        racy_point(RacyPoint::kSeat);
        crew.vacate(*seat);
      } else if (backoff.exhausted()) {
        sleeper.sleep_unless([&] { return mailbox.load(std::memory_order_seq_cst) != nullptr; });
        backoff.reset();
      } else {
        backoff.pause();
      }
    }
  }

  std::atomic<Seat*> mailbox{nullptr};  // Null when idle; else an invitation, or a busy mark.
  Sleeper sleeper;
};

namespace {

// Never destroyed: its threads sleep until the process ends, so no exit order can race with them.
class Pool {
 public:
  static Pool& instance() {
    static Pool* const pool = new Pool;
    return *pool;
  }

  // Acquire: pairs with grow_to(), so the workers below this count exist.
  [[nodiscard]] int size() const noexcept { return size_.load(std::memory_order_acquire); }
  [[nodiscard]] Worker& worker(int index) noexcept { return workers_[index]; }

  const int cpus = available_cpus();

  // Stops short if the system refuses a thread: jobs then run with fewer helpers.
  void grow_to(int wanted) noexcept {
    if (size() >= wanted) return;
    const std::lock_guard lock(growing_);
    // Threads inherit the mask, and the host's signals are not for rondel's workers.
    sigset_t all;
    sigset_t saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    for (int index = size(); index < wanted && start(workers_[index]); ++index) {
      size_.store(index + 1, std::memory_order_release);  // Release: pairs with size().
    }
    pthread_sigmask(SIG_SETMASK, &saved, nullptr);
  }

 private:
  static bool start(Worker& worker) noexcept {
    try {
      std::thread thread([&worker] { worker.serve(); });
      pthread_setname_np(thread.native_handle(), "rondel");
      thread.detach();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  std::array<Worker, kMaxThreads - 1> workers_;
  std::atomic<int> size_{0};
  std::mutex growing_;
};

// A child has none of its parent's threads, so it starts again with an empty pool. The parent makes
// the pool first, in case another of its threads is in the middle of that.
const int kPoolForkHandlers = pthread_atfork([] { (void)Pool::instance(); }, nullptr,
                                             [] { std::construct_at(&Pool::instance()); });

}  // namespace

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only the seats in use are set.
Crew::Crew(int seats, FunctionRef<void(int)> help) noexcept : help_(help), seat_count_(seats) {
  for (int seat = 1; seat < seats; ++seat) seats_[seat] = {this, nullptr, false};
  Pool::instance().grow_to(seats - 1);
}

Crew::~Crew() {
  // Acquire: pairs with vacate(), which is a helper's last touch of the job.
  for (Backoff backoff(is_crowd(seat_count_)); helpers_.load(std::memory_order_acquire) > 0;
       backoff.pause()) {
    for (int index = 1; index < seat_count_; ++index) {
      Seat& seat = seats_[index];
      // Acquire: pairs with recruit(), so that the worker is whole.
      Worker* worker = std::atomic_ref(seat.worker).load(std::memory_order_acquire);
      if (worker != nullptr && worker->withdraw(seat)) vacate(seat);
    }
  }
}

void Crew::recruit() noexcept {
  // Relaxed: only a hint. A seat missed now is filled by a later call, or the job does without.
  if (helpers_.load(std::memory_order_relaxed) == seat_count_ - 1) return;
  Pool& pool = Pool::instance();
  int candidate = 0;  // Always from the first, so that a seat's data stays in one core's cache.
  for (int index = 1; index < seat_count_ && candidate < pool.size(); ++index) {
    Seat& seat = seats_[index];
    // Acquire: pairs with vacate(), so that one seat's helpers follow each other.
    if (std::atomic_ref(seat.taken).exchange(true, std::memory_order_acquire)) continue;
    helpers_.fetch_add(1, std::memory_order_relaxed);  // Relaxed: the caller is still a member.
    while (candidate < pool.size() && !pool.worker(candidate).invite(seat)) ++candidate;
    if (candidate == pool.size()) return vacate(seat);
    // Release: pairs with the destructor.
    std::atomic_ref(seat.worker).store(&pool.worker(candidate++), std::memory_order_release);
  }
}

void Crew::vacate(Seat& seat) noexcept {
  std::atomic_ref(seat.taken).store(false, std::memory_order_release);  // Pairs with recruit().
  racy_point(RacyPoint::kSeat);
  helpers_.fetch_sub(1, std::memory_order_release);  // Release: pairs with the destructor.
}

bool is_crowd(int threads) noexcept { return threads > Pool::instance().cpus; }

void reserve_workers(int workers) noexcept { Pool::instance().grow_to(workers); }

int pool_size() noexcept { return Pool::instance().size(); }

std::string describe_pool() {
  int asleep = 0;
  int engaged = 0;
  for (int index = 0; index < pool_size(); ++index) {
    const Worker& worker = Pool::instance().worker(index);
    asleep += worker.sleeper.is_asleep() ? 1 : 0;
    engaged += worker.mailbox.load() != nullptr ? 1 : 0;
  }
  return fmt::format("the pool: {} workers, {} asleep, {} invited or on a job\n", pool_size(),
                     asleep, engaged);
}

}  // namespace rondel::sched
