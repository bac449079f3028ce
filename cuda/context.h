#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "cuda/device.h"
#include "sched/op_task.h"

namespace rondel::cuda {

struct Needs {
  Index arena_bytes = 0;
  Index pinned_bytes = 0;
  int streams = 1;
  int events = 0;
};

// All that one call changes: streams, events, working memory, and the graphs captured on them. It
// grows to the largest part that it has served, so a warm run allocates nothing.
class Context {
 public:
  explicit Context(Device& device) : device_(device) {}

  // Readies it for a run of `part`, whose graphs it keeps while that lives. It must be idle.
  void prepare(const std::shared_ptr<const void>& part, const Needs& needs);

  [[nodiscard]] std::byte* arena() const noexcept {
    return (current_->arena ? current_->arena : arena_.memory).get();
  }
  [[nodiscard]] std::byte* pinned() const noexcept {
    return (current_->arena ? current_->pinned : pinned_.memory).get();
  }
  [[nodiscard]] std::span<const std::unique_ptr<Stream>> streams() const noexcept {
    return streams_;
  }
  [[nodiscard]] std::span<const std::unique_ptr<Event>> events() const noexcept { return events_; }

  // Puts work on the task's stream that is the same whenever `key` and the task's slot and count
  // are. The first time it is enqueued directly, which loads kernels and sets cuBLAS up, and spares
  // a shape that comes once the cost of a graph. Then it is captured, and from there on replayed.
  // Where it cannot be captured, it is enqueued directly each time.
  void play(const void* key, const sched::OpTask& task, FunctionRef<void()> enqueue);

 private:
  struct Buffer {
    Memory memory;
    Index bytes = 0;
  };
  // From its first graph on, a part keeps the memory that its graphs point into.
  struct Part {
    Memory arena;
    Memory pinned;
    std::map<std::tuple<const void*, int, int>, std::unique_ptr<Recording>> recordings;
  };

  void grow(Buffer& buffer, Index bytes, Memory (Device::*allocate)(Index));

  Device& device_;
  Buffer arena_;
  Buffer pinned_;
  std::map<std::weak_ptr<const void>, Part, std::owner_less<>> parts_;
  Part* current_ = nullptr;
  std::vector<std::unique_ptr<Event>> events_;
  std::vector<std::unique_ptr<Stream>> streams_;  // Last, so that their work ends before all else.
};

}  // namespace rondel::cuda
