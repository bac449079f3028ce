#include "session/run_queue.h"

#include <cstdint>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/fail.h"
#include "base/fork.h"
#include "sched/cpu_count.h"

namespace rondel::runtime {

struct RunQueue::Jobs {
  // Empty when there is none, and then the calling thread no longer counts.
  std::function<void()> take() {
    const std::lock_guard lock(mutex);
    if (waiting.empty()) {
      --threads;
      return {};
    }
    std::function<void()> job = std::move(waiting.front());
    waiting.pop_front();
    return job;
  }

  Mutex mutex;
  std::list<std::function<void()>> waiting;
  int threads = 0;
  int max_threads = 0;
  std::uint64_t process = ProcessMark::get();
};

RunQueue::RunQueue() : jobs_(std::make_shared<Jobs>()) {}

void RunQueue::post(std::function<void()> job) {
  const auto lock = jobs_->mutex.lock_or_reset();
  // A child has none of its parent's threads, and the parent's jobs are not its own to run or end.
  if (std::exchange(jobs_->process, ProcessMark::get()) != ProcessMark::get()) {
    std::construct_at(&jobs_->waiting);
    jobs_->threads = 0;
  }
  if (jobs_->max_threads == 0) jobs_->max_threads = sched::available_cpus();
  if (jobs_->threads < jobs_->max_threads) {
    try {
      std::thread([jobs = jobs_] {
        while (const std::function<void()> next = jobs->take()) next();
      }).detach();
      ++jobs_->threads;
    } catch (const std::system_error& error) {
      if (jobs_->threads == 0)
        fail(ErrorCode::kLimitExceeded, "cannot start a thread: {}", error.what());
    }
  }
  jobs_->waiting.push_back(std::move(job));
}

}  // namespace rondel::runtime
