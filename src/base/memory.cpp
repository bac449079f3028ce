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

void Arena::Unmap::operator()(std::byte* first) const noexcept { munmap(first, bytes); }

// A large arena grows by remapping, which keeps the pages that it has. Faulting them all in again
// would take as long as a run.
std::byte* Arena::reserve(std::size_t bytes) {
  constexpr std::size_t kMinMappedBytes = std::size_t{256} * 1024;
  if (bytes <= capacity_bytes_ && (mapped_ || small_))
    return mapped_ ? mapped_.get() : small_.get();
  small_.reset();  // First, so that both are never held at once.
  if (bytes < kMinMappedBytes) {
    small_ = allocate_aligned(bytes);
    capacity_bytes_ = bytes;
    return small_.get();
  }
  void* pages =
      mapped_ ? mremap(mapped_.get(), capacity_bytes_, bytes, MREMAP_MAYMOVE)
              : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) fail(ErrorCode::kLimitExceeded, "out of memory: {} bytes needed", bytes);
  (void)madvise(pages, bytes, MADV_HUGEPAGE);
  (void)mapped_.release();
  mapped_ = {static_cast<std::byte*>(pages), Unmap{bytes}};
  capacity_bytes_ = bytes;
  return mapped_.get();
}

}  // namespace rondel
