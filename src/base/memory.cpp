#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <new>

#include "base/fail.h"

namespace rondel {

std::shared_ptr<std::byte> allocate_aligned(std::size_t bytes) {
  static constexpr std::align_val_t kAlignment{kCacheLineBytes};
  void* memory = ::operator new(bytes, kAlignment, std::nothrow);
  if (memory == nullptr) fail(ErrorCode::kLimitExceeded, "out of memory: {} bytes needed", bytes);
  return {static_cast<std::byte*>(memory), [](std::byte* p) { ::operator delete(p, kAlignment); }};
}

Index page_bytes() noexcept { return sysconf(_SC_PAGESIZE); }

void discard_pages(std::span<std::byte> bytes) noexcept {
  const auto page = static_cast<std::size_t>(page_bytes());
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(bytes.data()) % page;
  // A system that refuses, as it does for locked memory, only keeps the pages.
  if (bytes.size() >= skipped + page)
    (void)madvise(bytes.data() + skipped, (bytes.size() - skipped) / page * page, MADV_DONTNEED);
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
