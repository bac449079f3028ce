// The products on narrow weights, of each table, against double-precision loops.
#include "kernels/narrow.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "kernels/emulated.h"
#include "kernels/pack.h"

namespace rondel::kernels {
namespace {

using enum Precision;

struct NarrowProduct {
  const Kernels& k;
  Precision precision;
  Index depth;
  Index columns;
  std::vector<float> b;

  [[nodiscard]] std::vector<std::byte> weights() const {
    const WeightLayout layout{depth, columns, columns, 1};
    std::vector<float> packed(packed_floats(layout, k.panel()));
    pack_weights(b.data(), layout, k, packed.data());
    const Index bytes = column_bytes(depth, precision);
    std::vector<std::byte> narrow(round_up(columns, k.panel()) * bytes);
    for (Index column = 0; column < columns; column += k.panel())
      narrow_weights(&packed[column * depth], depth, k, precision, &narrow[column * bytes]);
    return narrow;
  }

  // In pieces, it takes a row and half of the columns at a time, by their places.
  [[nodiscard]] std::vector<float> times(const std::vector<float>& a,
                                         bool in_pieces = false) const {
    const Index rows = std::ssize(a) / depth;
    const std::vector<std::byte> narrow = weights();
    std::vector<float> c(rows * columns);
    Gemm gemm{{a.data(), depth}, narrow.data(), nullptr, {c.data(), columns}, rows, depth,
              {0, columns}};
    if (!in_pieces) k.gemm_for(precision)(gemm);
    for (Index i = 0; in_pieces && i < 2 * rows; ++i) {
      const RowPlace place{i / 2 * depth, i / 2 * columns};
      gemm.places = &place;
      gemm.rows = 1;
      gemm.columns = share_of(columns, i % 2, 2, k.panel());
      k.gemm_for(precision)(gemm);
    }
    return c;
  }
};

class NarrowKernelTest : public testing::TestWithParam<const Kernels*> {};

INSTANTIATE_TEST_SUITE_P(Tables, NarrowKernelTest, testing::ValuesIn(tables_under_test()),
                         [](const auto& info) { return info.param->name; });

TEST_P(NarrowKernelTest, ErrorIsWithinTheRoundingAndDoesNotDependOnTheTiling) {
  std::mt19937 rng(1);
  const auto pick = [&](Index high) { return std::uniform_int_distribution<Index>(1, high)(rng); };
  const auto random = [&](Index count) {
    std::vector<float> values(count);
    for (float& value : values) value = std::uniform_real_distribution(-1.0F, 1.0F)(rng);
    return values;
  };
  for (int trial = 0; trial < 120; ++trial) {
    const Precision precision = std::array{kF16, kBf16, kInt8, kInt16}[trial % 4];
    const Index rows = trial < 4 ? 150 : pick(9);
    const Index depth = pick(40);
    const Index columns = trial < 4 ? 5 : pick(9 * GetParam()->panel());
    const NarrowProduct product{*GetParam(), precision, depth, columns, random(depth * columns)};
    const std::vector<float> a = random(rows * depth);
    const std::vector<float> c = product.times(a);
    for (Index i = 0; i < rows * columns; ++i) {
      double sum = 0;
      double bound = 1e-6;
      for (Index d = 0; d < depth; ++d) {
        const double x = a[i / columns * depth + d];
        const double w = product.b[d * columns + i % columns];
        sum += x * w;
        bound += precision == kInt16  ? (std::abs(x) + std::abs(w) + 0.01) / 10000
                 : precision == kInt8 ? std::abs(x) / 127 + (std::abs(w) + 0.01) / 255
                                      : std::abs(x * w) / (precision == kF16 ? 2048 : 256);
      }
      ASSERT_NEAR(c[i], sum, bound) << "trial " << trial;
    }
    ASSERT_EQ(product.times(a, true), c) << "trial " << trial;
  }
}

TEST_P(NarrowKernelTest, TheLargestInt8ProductsDoNotSaturate) {
  for (const float weight : {3.0F, -3.0F}) {
    const NarrowProduct product{*GetParam(), kInt8, kMaxInt8Depth, 1,
                                std::vector(kMaxInt8Depth, weight)};
    for (const float c : product.times(std::vector(5 * kMaxInt8Depth, 2.0F)))
      EXPECT_NEAR(c / (2 * weight * kMaxInt8Depth), 1, 0.01);
  }
}

TEST_P(NarrowKernelTest, Int16SumsDoNotOverflowForRowsOfAnySize) {
  for (const Index depth : {Index{1}, Index{4}, Index{37}, kMaxInt16Depth}) {
    const NarrowProduct product{*GetParam(), kInt16, depth, 1, std::vector(depth, -3.0F)};
    for (const float x : {1e-25F, 1e-13F, 2.0F, 1e13F, 1e30F})
      EXPECT_NEAR(product.times(std::vector(depth, x))[0] / (-3 * x * depth), 1, 2e-3) << x;
  }
}

TEST_P(NarrowKernelTest, ARoundedRowThatIsNotFiniteGivesNanAndZerosGiveZero) {
  for (const float bad :
       {std::numeric_limits<float>::quiet_NaN(), std::numeric_limits<float>::infinity()}) {
    for (const auto& [at, precision] :
         {std::pair(0, kInt8), {20, kInt8}, {36, kInt8}, {0, kInt16}, {36, kInt16}}) {
      const NarrowProduct product{*GetParam(), precision, 37, 1, std::vector(37, 0.5F)};
      std::vector<float> a(2 * 37);
      a[at] = bad;
      const std::vector<float> c = product.times(a);
      EXPECT_TRUE(std::isnan(c[0]));
      EXPECT_EQ(c[1], 0);
    }
  }
}

TEST_P(NarrowKernelTest, HalvesRoundToNearestEven) {
  const std::vector<float> f16{65504, 1 + 0x1p-11F, 1 + 0x3p-11F, -0x1p-24F, 0x1p-26F, 2 - 0x1p-12F,
                               0};
  EXPECT_EQ((NarrowProduct{*GetParam(), kF16, 1, 7, f16}.times({1})),
            (std::vector<float>{65504, 1, 1 + 0x1p-9F, -0x1p-24F, 0, 2, 0}));
  const std::vector<float> bf16{1 + 0x1p-8F, -1 - 0x3p-8F, 0x1p100F};
  EXPECT_EQ((NarrowProduct{*GetParam(), kBf16, 1, 3, bf16}.times({1})),
            (std::vector<float>{1, -1 - 0x1p-6F, 0x1p100F}));
}

}  // namespace
}  // namespace rondel::kernels
