#pragma once

#include <functional>
#include <memory>

namespace rondel::runtime {

// Where asynchronous runs wait their turn. It has threads only while it has work, and no more than
// there are cores, so an idle session costs nothing and survives a fork.
class RunQueue {
 public:
  RunQueue();

  // `job` must not throw, and may outlive the queue. Throws Error if no thread can run it.
  void post(std::function<void()> job);

 private:
  struct Jobs;
  std::shared_ptr<Jobs> jobs_;
};

}  // namespace rondel::runtime
