// The kernels that reduce, transpose, convert and pool, against plain loops. Buffers have their
// exact sizes, so that AddressSanitizer sees any access past an end.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/emulated.h"
#include "kernels/windows.h"
#include "rondel/tensor.h"

namespace rondel::kernels {
namespace {

class PlaneKernelTest : public testing::TestWithParam<const Kernels*> {
 protected:
  Index pick(Index low, Index high) { return std::uniform_int_distribution(low, high)(rng); }

  // Small whole numbers, whose sums are exact and which often tie.
  std::vector<float> whole_numbers(Index count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(pick(-9, 9));
    return values;
  }

  SlidingAxis random_axis(Index taps, Index stride, Index dilation, Index output) {
    const Index pad = pick(0, taps - 1);
    const Index reach = (output - 1) * stride + (taps - 1) * dilation + 1 - pad;
    return {std::max<Index>(1, reach + pick(-1, 1)), output, taps, stride, dilation, pad};
  }

  const Kernels& k = *GetParam();
  std::mt19937 rng{1};
};

INSTANTIATE_TEST_SUITE_P(Tables, PlaneKernelTest, testing::ValuesIn(tables_under_test()),
                         [](const auto& info) { return info.param->name; });

// Calls f(tap, position in the plane) for the taps of one output that are not in the padding.
template <class F>
void for_each_tap(const SlidingAxis& down, const SlidingAxis& across, Index output, const F& f) {
  for (Index tap = 0; tap < down.taps * across.taps; ++tap) {
    const Index row =
        output / across.output * down.stride + tap / across.taps * down.dilation - down.pad_front;
    const Index column = output % across.output * across.stride +
                         tap % across.taps * across.dilation - across.pad_front;
    if (row >= 0 && row < down.input && column >= 0 && column < across.input)
      f(tap, row * across.input + column);
  }
}

TEST_P(PlaneKernelTest, ReductionsAndSearchesMatchAlongAnyAxis) {
  for (int trial = 0; trial < 90; ++trial) {
    const Index outer = pick(1, trial % 2 == 0 ? 35 : 2);
    const Index length = trial % 9 == 0 ? 300 : pick(1, trial % 3 == 1 ? 3 : 40);
    const Index inner = trial % 2 == 0 ? 1 : pick(2, 90);
    std::vector<float> x = whole_numbers(outer * length * inner);
    x[pick(0, std::ssize(x) - 1)] = std::numeric_limits<float>::quiet_NaN();
    const Slabs slabs{x.data(), outer, length, inner, {0, inner}};
    std::vector<float> sums(outer * inner);
    std::vector<float> extremes(sums.size());
    std::vector<Index> positions(sums.size());
    const bool largest = pick(0, 1) == 1;
    k.reduce(BinaryKind::kAdd, slabs, 2, sums.data());
    k.reduce(largest ? BinaryKind::kMax : BinaryKind::kMin, slabs, 1, extremes.data());
    k.find_extremes(largest, slabs, positions.data());
    for (Index i = 0; i < outer * inner; ++i) {
      const auto at = [&](Index j) { return x[(i / inner * length + j) * inner + i % inner]; };
      float sum = 0;
      Index best = 0;
      for (Index j = 0; j < length; ++j) {
        sum += at(j);
        if (std::isnan(at(j)) || (largest ? at(j) > at(best) : at(j) < at(best))) best = j;
      }
      ASSERT_THAT(sums[i], testing::NanSensitiveFloatEq(2 * sum)) << "trial " << trial;
      ASSERT_THAT(extremes[i], testing::NanSensitiveFloatEq(at(best))) << "trial " << trial;
      ASSERT_EQ(positions[i], best) << "trial " << trial;
    }
  }
}

TEST_P(PlaneKernelTest, TranspositionMatches) {
  for (const Index rows : {1, 2, 3, 16, 37}) {
    for (const Index columns : {1, 2, 5, 32, 75}) {
      const Index size = rows * columns;
      std::vector<float> x(2 * size);
      std::iota(x.begin(), x.end(), 0.0F);
      std::vector<float> y(x.size());
      k.transpose({{x.data(), columns}, {y.data(), rows}, rows, columns, 2, size, size});
      for (Index i = 0; i < 2 * size; ++i)
        ASSERT_EQ(y[i / size * size + i % columns * rows + i % size / columns], x[i]);
    }
  }
}

TEST_P(PlaneKernelTest, EveryFloat16AndEveryTieBetweenTwoConverts) {
  std::vector<std::uint16_t> halves(65536);
  std::iota(halves.begin(), halves.end(), 0);
  std::vector<float> x(halves.size());
  k.from_float16(halves.data(), x.data(), std::ssize(x));
  for (const std::uint16_t bits : halves) {
    const auto wanted = static_cast<float>(std::bit_cast<Half>(bits));
    ASSERT_TRUE(std::isnan(wanted) ? std::isnan(x[bits]) : x[bits] == wanted) << bits;
  }
  for (Index i = 0; i < 0x7BFF; ++i) {
    const float tie = (x[i] + x[i + 1]) / 2;
    x.insert(x.end(), {tie, std::nextafter(tie, 0.0F), -std::nextafter(tie, 1e9F)});
  }
  x.insert(x.end(), {65519.99F, 65520, 1e30F, 1e-30F});
  halves.resize(x.size());
  k.to_float16(x.data(), halves.data(), std::ssize(x));
  for (std::size_t i = 0; i < x.size(); ++i)
    ASSERT_TRUE(std::isnan(x[i]) ? (halves[i] & 0x7FFF) > 0x7C00 : halves[i] == Half(x[i]).bits);
}

TEST_P(PlaneKernelTest, TheSineIsAccurateNearItsZerosAndFarOut) {
  std::vector<float> x;
  for (double turns = 1; turns < 3e6; turns = std::ceil(turns * 1.02))
    x.push_back(static_cast<float>(turns * std::acos(0.0)));
  const Index count = std::ssize(x);
  std::vector<float> sines(count);
  std::vector<float> cosines(count);
  k.unary({UnaryKind::kSin}, {x.data(), 0}, {sines.data(), 0}, 1, count);
  k.unary({UnaryKind::kCos}, {x.data(), 0}, {cosines.data(), 0}, 1, count);
  for (Index i = 0; i < count; ++i) {
    ASSERT_NEAR(sines[i] / std::sin(double{x[i]}), 1, 3e-7) << x[i];
    ASSERT_NEAR(cosines[i] / std::cos(double{x[i]}), 1, 3e-7) << x[i];
  }
}

TEST_P(PlaneKernelTest, PoolsMatch) {
  for (int trial = 0; trial < 60; ++trial) {
    Pooling p{.planes = 1, .down = random_axis(pick(1, 3), pick(1, 2), pick(1, 2), pick(1, 5))};
    p.across = random_axis(pick(1, trial % 4 == 0 ? 20 : 3), pick(1, 4), pick(1, 2), pick(1, 35));
    const std::vector<float> x = whole_numbers(p.down.input * p.across.input);
    const std::vector<float> twos(64, 2);
    std::vector<float> y(p.down.output * p.across.output);
    p.band = pick(1, 3);
    p.pitch = pooling_pitch(p.across, k.lanes);
    std::vector<float> scratch((p.band + 1) * p.pitch);
    p.x = x.data();
    p.y = y.data();
    p.scratch = scratch.data();
    const bool averages = trial % 3 == 0;
    p.row_counts = p.column_counts = averages ? twos.data() : nullptr;
    k.pool(p);
    for (Index i = 0; i < std::ssize(y); ++i) {
      float wanted = averages ? 0 : -std::numeric_limits<float>::infinity();
      for_each_tap(p.down, p.across, i, [&](Index /*tap*/, Index at) {
        wanted = averages ? wanted + x[at] / 4 : std::max(wanted, x[at]);
      });
      ASSERT_EQ(y[i], wanted) << "trial " << trial;
    }
  }
}

TEST_P(PlaneKernelTest, DepthwiseMatches) {
  for (int trial = 0; trial < 30; ++trial) {
    const SlidingAxis down = random_axis(trial % 2 == 0 ? 3 : 5, pick(1, 2), 1, pick(1, 7));
    const SlidingAxis across = random_axis(pick(1, 5), 1, pick(1, 2), pick(1, 140));
    const std::vector<float> x = whole_numbers(down.input * across.input);
    const std::vector<float> weights = whole_numbers(down.taps * across.taps);
    std::vector<float> y(down.output * across.output);
    k.depthwise({x.data(), weights.data(), 3, y.data(), down, across});
    for (Index i = 0; i < std::ssize(y); ++i) {
      float wanted = 3;
      for_each_tap(down, across, i, [&](Index tap, Index at) { wanted += weights[tap] * x[at]; });
      ASSERT_EQ(y[i], wanted) << "trial " << trial;
    }
  }
}

}  // namespace
}  // namespace rondel::kernels
