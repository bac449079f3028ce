#pragma once

#include <memory>

#include "sched/serial_executor.h"

namespace rondel::sched {

// Expands a schedule over time into tasks, and runs them on the caller and the pool's workers.
// It owns only the queues and counters, which it keeps so that a warm run allocates nothing. One
// executor serves any schedule, and one run at a time.
class ThreadedExecutor {
 public:
  ThreadedExecutor();
  ThreadedExecutor(const ThreadedExecutor&) = delete;
  ThreadedExecutor& operator=(const ThreadedExecutor&) = delete;
  ~ThreadedExecutor();

  // Uses up to `threads` threads, the caller included. If an operator throws, this throws the first
  // such error once no operator is running any more, and the next run is unaffected.
  void run(const Run& run, int threads);

 private:
  struct Storage;
  std::unique_ptr<Storage> storage_;
};

}  // namespace rondel::sched
