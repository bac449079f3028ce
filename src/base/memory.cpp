#include "base/memory.h"

#include <new>

#include "base/fail.h"

namespace rondel {

std::shared_ptr<std::byte> allocate_aligned(std::size_t bytes) {
  static constexpr std::align_val_t kAlignment{kCacheLineBytes};
  void* memory = ::operator new(bytes, kAlignment, std::nothrow);
  if (memory == nullptr) fail(ErrorCode::kLimitExceeded, "out of memory: {} bytes needed", bytes);
  return {static_cast<std::byte*>(memory), [](std::byte* p) { ::operator delete(p, kAlignment); }};
}

std::byte* Arena::reserve(std::size_t bytes) {
  if (!data_ || bytes > capacity_bytes_) {
    data_.reset();  // First, so that both are never held at once.
    data_ = allocate_aligned(bytes);
    capacity_bytes_ = bytes;
  }
  return data_.get();
}

}  // namespace rondel
