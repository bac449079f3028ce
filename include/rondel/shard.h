#pragma once

#include <cstdint>

namespace rondel {

// Which of `count` tasks or replicas gets a row with this key under Scheme::kShard. Fibonacci
// hashing spreads consecutive and strided keys evenly. Users place data by it, so it must never
// change.
[[nodiscard]] constexpr int shard_of(std::int64_t key, int count) noexcept {
  const std::uint64_t hash = static_cast<std::uint64_t>(key) * 0x9E3779B97F4A7C15 >> 32;
  return static_cast<int>(hash * count >> 32);
}

}  // namespace rondel
