#include "primitives/random.h"

#include <cmath>
#include <numbers>
#include <utility>

#include "primitives/cost.h"

namespace rondel::ops {
namespace {

// SplitMix64, by Steele, Lea and Flood: the n-th number of a stream is this of start + n · gamma.
constexpr std::uint64_t kGoldenGamma = 0x9E3779B97F4A7C15;

std::uint64_t split_mix(std::uint64_t bits) noexcept {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// From 24 of the bits, all of which a float32 holds, so that it never rounds up to 1.
float fraction_of(std::uint64_t bits) noexcept {
  return static_cast<float>(static_cast<std::int32_t>(bits & 0xFFFFFFU)) * 0x1p-24F;
}

// Each 64 bits make two numbers: normal ones by the transform of Box and Muller.
std::pair<float, float> pair_from(std::uint64_t bits, Distribution distribution) noexcept {
  const float first = fraction_of(bits >> 40);
  const float second = fraction_of(bits >> 8);
  if (distribution == Distribution::kUniform) return {first, second};
  const float radius = std::sqrt(-2 * std::log(1 - first));
  const float angle = 2 * std::numbers::pi_v<float> * second;
  return {radius * std::cos(angle), radius * std::sin(angle)};
}

class RandomNumbers final : public Primitive {
 public:
  RandomNumbers(Distribution distribution, const Draw& draw)
      : distribution_(distribution), draw_(draw) {}

  [[nodiscard]] Kernel compile(const Signature& node, const Target& /*target*/) const override {
    const Index count = node.out().elements();
    const auto run = [distribution = distribution_, draw = draw_, count](const Call& call,
                                                                         Index step) {
      const auto* key = call.in<std::uint64_t>(0, step);
      std::uint64_t state = split_mix(draw.salt + kGoldenGamma);
      state = split_mix(split_mix(state + (draw.ignores_seed ? 0 : key[1])) + key[0]);
      auto* to = call.out<float>(0, step);
      for (Index i = 0; i < count; i += 2) {
        const auto [first, second] = pair_from(split_mix(state += kGoldenGamma), distribution);
        to[i] = first;
        if (i + 1 < count) to[i + 1] = second;
      }
    };
    return {.run = each_step(run),
            .step_ns = cost::map_ns(count, distribution_ == Distribution::kNormal ? 400 : 40)};
  }

 private:
  Distribution distribution_;
  Draw draw_;
};

}  // namespace

ValueId random_numbers(Builder& b, Distribution distribution, const Draw& draw,
                       const Shape& shape) {
  return b.emit(RandomNumbers(distribution, draw), {draw.key}, {DType::kFloat32, shape});
}

}  // namespace rondel::ops
