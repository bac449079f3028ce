#include "session/run_queue.h"

#include <list>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/fail.h"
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

  std::mutex mutex;
  std::list<std::function<void()>> waiting;
  int threads = 0;
};

RunQueue::RunQueue() : jobs_(std::make_shared<Jobs>()) {}

void RunQueue::post(std::function<void()> job) {
  static const int max_threads = sched::available_cpus();
  const std::lock_guard lock(jobs_->mutex);
  if (jobs_->threads < max_threads) {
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
