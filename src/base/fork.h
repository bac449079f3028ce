// Surviving fork(). A child has only the thread that forked, so whatever another thread held or
// was building at that moment stays so for ever, unless the child can tell.
#pragma once

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>

#include "rondel/error.h"

namespace rondel {

// Tells this process from its ancestors and its siblings, without a system call.
class ProcessMark {
 public:
  // Relaxed: it changes only while the process has one thread.
  [[nodiscard]] static std::uint64_t get() noexcept { return mark.load(std::memory_order_relaxed); }

 private:
  // The high half counts the forks, since a process id may come round again.
  static void renew() noexcept {
    mark = (((get() >> 32) + 1) << 32) | static_cast<std::uint32_t>(getpid());
  }

  static inline constinit std::atomic<std::uint64_t> mark{0};
  static inline const int kRegistered = pthread_atfork(nullptr, nullptr, renew);
};

// A mutex for anything that outlasts a call. It is abandoned if a thread held it when the process
// forked, and then what it guards may be half written. No child ever waits for such a mutex, and
// fork() waits for none, so it cannot deadlock with a lock of the host's, such as Python's GIL.
template <class Inner>
class ForkAware {
 public:
  // Throws Error if it was abandoned.
  void lock() {
    acquire();
    if (!is_abandoned_) return;
    unlock();
    throw Error(ErrorCode::kInvalidArgument,
                "another thread was using this object when the process forked, so the child must "
                "make a new one");
  }

  // For caches. If it was abandoned, `guarded` start again empty. Their old contents are neither
  // read nor freed, so references into them stay good.
  template <class... Guarded>
  [[nodiscard]] std::unique_lock<ForkAware> lock_or_reset(Guarded&... guarded) {
    acquire();
    if (is_abandoned_) (std::construct_at(&guarded), ...);
    is_abandoned_ = false;
    return {*this, std::adopt_lock};
  }

  void unlock() noexcept {
    depth_.fetch_sub(1, std::memory_order_release);  // Release: after the writes that it covers.
    inner_.unlock();
  }

 private:
  void acquire() {
    // Acquire: pairs with adopt(), so that inner_ is this process's.
    while (process_.load(std::memory_order_acquire) != ProcessMark::get()) adopt();
    inner_.lock();
    depth_.fetch_add(1, std::memory_order_acquire);  // Acquire: before the writes that it covers.
  }

  // The first of a child's threads to come here makes the mutex anew, and the others wait for it.
  void adopt() noexcept {
    const std::uint64_t own = ProcessMark::get();
    std::uint64_t seen = process_;
    if (seen == own || seen == ~own || !process_.compare_exchange_strong(seen, ~own))
      return std::this_thread::yield();
    is_abandoned_ |= depth_.exchange(0) != 0;
    std::construct_at(&inner_);
    process_.store(own, std::memory_order_release);  // Release: pairs with acquire().
  }

  Inner inner_;
  std::atomic<std::uint64_t> process_{ProcessMark::get()};
  std::atomic<int> depth_{0};
  bool is_abandoned_ = false;
};

using Mutex = ForkAware<std::mutex>;
using RecursiveMutex = ForkAware<std::recursive_mutex>;

// A child would wait for ever on a function's static variable that another thread was initialising.
// One of these at namespace scope has fork() call that function first, and so wait for it.
struct InitialiseBeforeFork {
  explicit InitialiseBeforeFork(void (*initialise)()) noexcept {
    pthread_atfork(initialise, nullptr, nullptr);
  }
};

}  // namespace rondel
