#include "base/weight_arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/fail.h"
#include "base/memory.h"
#include "base/weight_store.h"

namespace rondel {
namespace {

constexpr Index kHugePageBytes = Index{2} << 20;
// Clearing a huge page, and splitting it to give the rest back, takes about as long as the faults
// of this many bytes.
constexpr std::size_t kMinBytesForHugePages = std::size_t{512} * 1024;

std::shared_ptr<std::byte> map_huge_pages(std::size_t bytes) {
  const std::size_t length = bytes + kHugePageBytes;
  void* mapped = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED)
    fail(ErrorCode::kLimitExceeded, "out of memory: {} bytes needed", bytes);
  std::byte* first =
      static_cast<std::byte*>(mapped) + -reinterpret_cast<std::uintptr_t>(mapped) % kHugePageBytes;
  (void)madvise(first, bytes, MADV_HUGEPAGE);
  return {first, [mapped, length](std::byte*) { munmap(mapped, length); }};
}

}  // namespace

Tensor WeightArena::allocate(DType dtype, Shape shape) {
  const std::size_t bytes = byte_size(dtype, shape);
  if (bytes < WeightStore::kMinBytes || (asked_bytes_ += bytes) < kMinBytesForHugePages)
    return {dtype, std::move(shape)};
  const std::size_t padded = round_up(static_cast<Index>(bytes), page_bytes());
  if (padded > region_bytes_ - used_bytes_) {
    const std::size_t asked = asked_bytes_;
    trim();
    asked_bytes_ = asked;
    const std::size_t wanted =
        std::max(round_up(static_cast<Index>(padded), kHugePageBytes), 8 * kHugePageBytes);
    region_ = map_huge_pages(wanted);
    region_bytes_ = wanted;
  }
  const std::shared_ptr<std::byte> owner(
      region_.get() + std::exchange(used_bytes_, used_bytes_ + padded),
      [region = region_, padded](std::byte* first) {
        discard_pages({first, padded});
      });
  return Tensor::borrow(dtype, std::move(shape), owner.get(), owner);
}

void WeightArena::trim() noexcept {
  if (region_) {
    // Or the system would soon fill each gap again, to make a huge page of what is beside it.
    (void)madvise(region_.get(), region_bytes_, MADV_NOHUGEPAGE);
    discard_pages({region_.get() + used_bytes_, region_bytes_ - used_bytes_});
  }
  region_.reset();
  region_bytes_ = used_bytes_ = asked_bytes_ = 0;
}

}  // namespace rondel
