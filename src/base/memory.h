#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/integers.h"

namespace rondel {

inline constexpr Index kCacheLineBytes = 64;

// Unset bytes that start on a cache line. Throws Error when memory runs out.
[[nodiscard]] std::shared_ptr<std::byte> allocate_aligned(std::size_t bytes);

[[nodiscard]] Index page_bytes() noexcept;

// Gives the whole pages among these bytes back to the system. Their contents become unspecified.
void discard_pages(std::span<std::byte> bytes) noexcept;

// Working memory that grows to the largest run it has served, so a warm run allocates nothing.
class Arena {
 public:
  // The contents are unspecified.
  [[nodiscard]] std::byte* reserve(std::size_t bytes);

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* first) const noexcept;
  };

  std::shared_ptr<std::byte> small_;
  std::unique_ptr<std::byte, Unmap> mapped_{nullptr, Unmap{0}};
  std::size_t capacity_bytes_ = 0;
};

}  // namespace rondel
