#include "cuda/context.h"

namespace rondel::cuda {

void Context::prepare(const std::shared_ptr<const void>& part, const Needs& needs) {
  const auto grow = [&](Memory& memory, Index Needs::*bytes, Memory (Device::*allocate)(Index)) {
    if (needs.*bytes <= held_.*bytes) return;
    recordings_.clear();  // They point into it.
    memory.reset();
    held_.*bytes = 0;
    memory = (device_.*allocate)(needs.*bytes);
    held_.*bytes = needs.*bytes;
  };
  grow(arena_, &Needs::arena_bytes, &Device::allocate);
  grow(pinned_, &Needs::pinned_bytes, &Device::allocate_pinned);
  while (std::ssize(streams_) < needs.streams) streams_.push_back(device_.make_stream());
  while (std::ssize(events_) < needs.events) events_.push_back(device_.make_event());

  const auto [entry, is_new] = recordings_.try_emplace(part);
  current_ = &entry->second;
  if (is_new) std::erase_if(recordings_, [](const auto& item) { return item.first.expired(); });
}

void Context::play(const void* key, const sched::OpTask& task, FunctionRef<void()> enqueue) {
  const auto [entry, is_new] = current_->try_emplace({key, task.slot, task.count});
  if (is_new) return enqueue();
  Stream& stream = *streams_[task.stream];
  if (!entry->second) entry->second = stream.capture(enqueue);
  stream.replay(*entry->second);
}

}  // namespace rondel::cuda
