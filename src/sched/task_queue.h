#pragma once

#include <boost/lockfree/queue.hpp>
#include <new>

#include "sched/op_task.h"

namespace rondel::sched {

// A lock-free queue of ready tasks. Any thread may push or pop. It allocates only when it holds
// more tasks than ever before.
class TaskQueue {
 public:
  // Boost's constructor would lose the nodes that it had made, if it ran out of memory.
  TaskQueue() { tasks_.reserve(64); }

  void push(const OpTask& task) {
    if (!tasks_.push(task)) throw std::bad_alloc();
  }
  [[nodiscard]] bool pop(OpTask& task) noexcept { return tasks_.pop(task); }

 private:
  boost::lockfree::queue<OpTask> tasks_{0};
};

}  // namespace rondel::sched
