#include "ir/random_keys.h"

#include <random>

#include "base/fork.h"

namespace rondel::ir {
namespace {

std::uint64_t fresh_seed() {
  std::random_device device;
  return (std::uint64_t{device()} << 32) | device();
}

}  // namespace

RandomKeys::RandomKeys(int key_input, std::optional<std::uint64_t> seed)
    : input(key_input), seed_(seed ? *seed : fresh_seed()), is_seeded_(seed.has_value()) {}

void RandomKeys::draw(std::span<Index> keys) noexcept {
  // Relaxed: calls only need different numbers.
  Index call = calls_.fetch_add(std::ssize(keys) / kWords, std::memory_order_relaxed);
  // Without a seed, forked workers must not all draw the same numbers.
  const std::uint64_t seed = is_seeded_ ? seed_ : seed_ ^ ProcessMark::get();
  for (; !keys.empty(); keys = keys.subspan(kWords)) {
    keys[0] = call++;
    keys[1] = static_cast<Index>(seed);
  }
}

}  // namespace rondel::ir
