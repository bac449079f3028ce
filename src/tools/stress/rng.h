#pragma once

#include <cstdint>
#include <initializer_list>

namespace rondel::stress {

[[nodiscard]] constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) noexcept {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15;
  return hash ^ hash >> 29;
}

// Seeded choices. Unlike the standard distributions, they are the same with every library.
class Rng {
 public:
  constexpr explicit Rng(std::uint64_t seed) noexcept : state_(mix(seed, 1)) {}

  std::uint64_t next() noexcept { return mix(mix(++state_, 2), 3); }
  // Both ends are included.
  int pick(int low, int high) noexcept { return low + static_cast<int>(next() % (high - low + 1)); }
  bool one_in(int chances) noexcept { return pick(1, chances) == 1; }
  template <class T>
  T among(std::initializer_list<T> choices) noexcept {
    return choices.begin()[next() % choices.size()];
  }

 private:
  std::uint64_t state_;
};

}  // namespace rondel::stress
