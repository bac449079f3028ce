#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace rondel::serve {

// A thread for work that is too slow for an I/O thread. It does all that was posted before it ends.
class BackgroundThread {
 public:
  ~BackgroundThread() {
    post(nullptr);
    thread_.join();
  }

  // The work must not throw.
  void post(std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(work));
    posted_.notify_one();
  }

 private:
  std::function<void()> next() {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [&] { return !waiting_.empty(); });
    std::function<void()> work = std::move(waiting_.front());
    waiting_.pop_front();
    return work;
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> waiting_;
  std::thread thread_{[this] {
    while (const auto work = next()) work();
  }};
};

}  // namespace rondel::serve
