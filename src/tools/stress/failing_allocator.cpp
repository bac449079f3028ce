// The linker's --wrap (see meson.build) sends the command's calls of operator new here. Unlike a
// replacement, that leaves the allocator, and a sanitizer's checks on it, as they are.
#include "tools/stress/failing_allocator.h"

#include <atomic>
#include <new>

namespace rondel::stress {
namespace {

// All relaxed: they are set while no run is in progress.
std::atomic<std::int64_t> attempts_made{0};
std::atomic<std::int64_t> first_failure{0};
std::atomic<std::int64_t> failure_count{0};

bool allocation_fails() noexcept {
  const std::int64_t count = failure_count.load(std::memory_order_relaxed);
  if (count == 0) return false;
  const std::int64_t past = attempts_made.fetch_add(1, std::memory_order_relaxed) -
                            first_failure.load(std::memory_order_relaxed);
  return past >= 0 && past < count;
}

}  // namespace

FailingAllocations::FailingAllocations(std::int64_t successes, std::int64_t failures) noexcept {
  attempts_made.store(0, std::memory_order_relaxed);
  first_failure.store(successes, std::memory_order_relaxed);
  failure_count.store(failures, std::memory_order_relaxed);
}

FailingAllocations::~FailingAllocations() { failure_count.store(0, std::memory_order_relaxed); }

std::int64_t FailingAllocations::attempts() noexcept {
  return attempts_made.load(std::memory_order_relaxed);
}

void* real_new(std::size_t bytes) asm("__real__Znwm");
void* wrapped_new(std::size_t bytes) asm("__wrap__Znwm");
void* wrapped_new(std::size_t bytes) {
  return allocation_fails() ? throw std::bad_alloc() : real_new(bytes);
}

void* real_new(std::size_t bytes, std::align_val_t alignment) asm("__real__ZnwmSt11align_val_t");
void* wrapped_new(std::size_t bytes, std::align_val_t alignment) asm("__wrap__ZnwmSt11align_val_t");
void* wrapped_new(std::size_t bytes, std::align_val_t alignment) {
  return allocation_fails() ? throw std::bad_alloc() : real_new(bytes, alignment);
}

void* real_new(std::size_t bytes, std::align_val_t alignment, const std::nothrow_t& tag) noexcept
    asm("__real__ZnwmSt11align_val_tRKSt9nothrow_t");
void* wrapped_new(std::size_t bytes, std::align_val_t alignment, const std::nothrow_t& tag) noexcept
    asm("__wrap__ZnwmSt11align_val_tRKSt9nothrow_t");
void* wrapped_new(std::size_t bytes, std::align_val_t alignment,
                  const std::nothrow_t& tag) noexcept {
  return allocation_fails() ? nullptr : real_new(bytes, alignment, tag);
}

}  // namespace rondel::stress
