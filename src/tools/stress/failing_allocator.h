#pragma once

#include <cstdint>

namespace rondel::stress {

// While this exists, rondel's allocations on every thread are counted, and `failures` of them in a
// row fail, after `successes` have not.
class FailingAllocations {
 public:
  FailingAllocations(std::int64_t successes, std::int64_t failures) noexcept;
  FailingAllocations(const FailingAllocations&) = delete;
  FailingAllocations& operator=(const FailingAllocations&) = delete;
  ~FailingAllocations();

  // How many were asked for during the latest one's life.
  [[nodiscard]] static std::int64_t attempts() noexcept;
};

}  // namespace rondel::stress
