#include "cuda/context.h"

#include <algorithm>
#include <utility>

#include "rondel/error.h"

namespace rondel::cuda {

void Context::prepare(const std::shared_ptr<const void>& part, const Needs& needs) {
  if (!parts_.contains(part))
    std::erase_if(parts_, [](const auto& item) { return item.first.expired(); });
  grow(arena_, needs.arena_bytes, &Device::allocate);
  grow(pinned_, needs.pinned_bytes, &Device::allocate_pinned);
  while (std::ssize(streams_) < needs.streams) streams_.push_back(device_.make_stream());
  while (std::ssize(events_) < needs.events) events_.push_back(device_.make_event());
  current_ = &parts_[part];
}

// Doubling makes a run of growing shapes allocate only a few times, and bounds the older buffers
// that graphs still hold by the size of the newest.
void Context::grow(Buffer& buffer, Index bytes, Memory (Device::*allocate)(Index)) {
  if (bytes <= buffer.bytes) return;
  const Index before = std::exchange(buffer, {}).bytes;
  try {
    const Index doubled = std::max(bytes, 2 * before);
    buffer = {(device_.*allocate)(doubled), doubled};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kLimitExceeded || before == 0) throw;
    parts_.clear();
    buffer = {(device_.*allocate)(bytes), bytes};
  }
}

void Context::play(const void* key, const sched::OpTask& task, FunctionRef<void()> enqueue) {
  const auto [entry, is_new] = current_->recordings.try_emplace({key, task.slot, task.count});
  std::unique_ptr<Recording>& recording = entry->second;
  Stream& stream = *streams_[task.stream];
  if (!is_new && !recording) {
    recording = stream.capture(enqueue);
    if (recording && !current_->arena) {
      current_->arena = arena_.memory;
      current_->pinned = pinned_.memory;
    }
  }
  recording ? stream.replay(*recording) : enqueue();
}

}  // namespace rondel::cuda
