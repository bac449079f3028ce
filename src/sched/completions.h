#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "sched/op_task.h"

namespace rondel::sched {

// Where the asynchronous operators of one run report back, from threads that are not rondel's.
// A report is made wholly under the lock, so once the destructor returns nothing touches the run.
class Completions {
 public:
  struct Report {
    OpTask task;
    std::exception_ptr error;
  };

  // `arrived` is called after each report.
  explicit Completions(std::function<void()> arrived = {}) : arrived_(std::move(arrived)) {}
  Completions(const Completions&) = delete;
  Completions& operator=(const Completions&) = delete;
  // Waits for the operators still at work, which are writing to the run's memory.
  ~Completions() { wait_for_all(); }

  // Calls `begin` with a completion that makes exactly one report, however it is called or dropped.
  // What `begin` throws passes through, and is also the report if the completion is then dropped.
  void start(const OpTask& task, FunctionRef<void(const Completion&)> begin);

  // Seq_cst: pairs with the report, so that it can be the condition of a Sleeper.
  [[nodiscard]] bool any() const noexcept { return waiting_.load(std::memory_order_seq_cst) > 0; }
  [[nodiscard]] std::optional<Report> take();
  void wait_for_all();

 private:
  class Ticket;

  std::function<void()> arrived_;
  std::mutex mutex_;
  std::condition_variable all_reported_;
  std::vector<Report> reports_;  // With room for all that are pending, so reporting cannot fail.
  std::size_t pending_ = 0;
  std::atomic<std::size_t> waiting_{0};  // The size of reports_.
};

}  // namespace rondel::sched
