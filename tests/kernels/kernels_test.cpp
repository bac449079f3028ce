// Each kernel of each table against plain double-precision loops. Buffers have their exact sizes,
// so that AddressSanitizer sees any access past an end.
#include "kernels/kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <random>

#include "expect_error.h"
#include "kernels/emulated.h"
#include "kernels/pack.h"

namespace rondel::kernels {
namespace {

using Floats = std::vector<float>;
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

class KernelTest : public testing::TestWithParam<const Kernels*> {
 protected:
  Index pick(Index low, Index high) { return std::uniform_int_distribution(low, high)(rng); }

  Floats random(Index count, float bound = 1) {
    Floats values(count);
    for (float& value : values) value = std::uniform_real_distribution(-bound, bound)(rng);
    return values;
  }

  [[nodiscard]] Floats packed(const Floats& source, const WeightLayout& layout) const {
    Floats result(packed_floats(layout, k.panel()));
    pack_weights(source.data(), layout, k, result.data());
    return result;
  }

  const Kernels& k = *GetParam();
  std::mt19937 rng{1};
};

INSTANTIATE_TEST_SUITE_P(Tables, KernelTest, testing::ValuesIn(tables_under_test()),
                         [](const auto& info) { return info.param->name; });

TEST_P(KernelTest, GemmMatchesAndItsBitsDoNotDependOnTheTiling) {
  for (int trial = 0; trial < 120; ++trial) {
    const Index rows = trial == 0 ? 700 : pick(1, trial % 2 == 0 ? 6 : 20);
    const Index depth = trial == 0 ? 70 : pick(0, 24);
    const Index columns = trial == 0 ? 3 : pick(1, 14 * k.panel());
    const Floats a = random(rows * depth);
    const Floats b = random(depth * columns);
    const Floats bias = random(round_up(columns, k.panel()));
    const Floats weights = packed(b, {depth, columns, columns, 1});
    Floats c(rows * columns);
    const Gemm whole{{a.data(), depth},   weights.data(), bias.data(),
                     {c.data(), columns}, rows,           depth,
                     {0, columns}};
    k.gemm(whole);
    for (Index i = 0; i < rows * columns; ++i) {
      double sum = bias[i % columns];
      for (Index d = 0; d < depth; ++d)
        sum += double{a[i / columns * depth + d]} * b[d * columns + i % columns];
      ASSERT_NEAR(c[i], sum, 1e-5) << "trial " << trial;
    }

    Floats pieces(c.size());
    for (Index i = 0; i < rows * 3; ++i) {
      Gemm piece = whole;
      piece.a.data += i / 3 * depth;
      piece.c.data = &pieces[i / 3 * columns];
      piece.rows = 1;
      piece.columns = share_of(columns, i % 3, 3, k.panel());
      piece.backwards = true;
      k.gemm(piece);
    }
    ASSERT_EQ(pieces, c) << "trial " << trial;
  }
}

TEST_P(KernelTest, UnpackedWeightsGiveTheBitsOfPackedOnes) {
  for (int trial = 0; trial < 80; ++trial) {
    const Index rows = pick(1, 3);
    const Index depth = pick(1, 40);
    const Index columns = pick(1, 10 * k.panel());
    const WeightLayout layout{depth, columns, trial % 2 == 0 ? columns : 1,
                              trial % 2 == 0 ? 1 : depth};
    const Floats a = random(rows * depth);
    const Floats b = random(depth * columns);
    const Floats bias = random(round_up(columns, k.panel()));
    const Floats weights = packed(b, layout);
    Floats expected(rows * columns);
    Gemm gemm{{a.data(), depth},
              weights.data(),
              trial % 3 == 0 ? nullptr : bias.data(),
              {expected.data(), columns},
              rows,
              depth,
              {0, columns}};
    k.gemm(gemm);

    Floats c(rows * columns);
    gemm.c.data = c.data();
    gemm.weights = b.data();
    gemm.depth_stride = layout.depth_stride;
    gemm.column_stride = layout.column_stride;
    for (const Index part : {0, 1}) {
      gemm.columns = share_of(columns, part, 2, k.panel());
      k.gemm_unpacked(gemm);
    }
    ASSERT_EQ(c, expected) << "trial " << trial;
  }
}

TEST_P(KernelTest, Float64ProductsAreSummedInOrder) {
  const auto doubles = [&](Index count) {
    std::vector<double> values(count);
    for (double& value : values) value = std::uniform_real_distribution(-1.0, 1.0)(rng);
    return values;
  };
  for (int trial = 0; trial < 40; ++trial) {
    const Index rows = pick(1, 10);
    const Index depth = pick(0, 20);
    const Index columns = pick(1, 80);
    const auto a = doubles(rows * depth);
    const auto b = doubles(depth * columns);
    auto c = doubles(rows * columns);
    k.gemm_float64({a.data(), b.data(), c.data(), rows, depth, columns});
    for (Index i = 0; i < rows * columns; ++i) {
      double sum = 0;
      for (Index d = 0; d < depth; ++d)
        sum += a[i / columns * depth + d] * b[d * columns + i % columns];
      ASSERT_EQ(c[i], sum) << "trial " << trial;
    }
  }
}

TEST_P(KernelTest, CellsMatchTheirEquations) {
  using enum CellKind;
  for (int trial = 0; trial < 60; ++trial) {
    const CellKind kind = std::array{kLstm, kGru, kGruReset, kGruBlend, kTanh}[trial % 5];
    const Index gates = gate_count(kind);
    const Index rows = pick(1, 8);
    const Index units = pick(1, 50);
    const Index width = round_up(units, k.lanes);
    const WeightLayout layout{units, gates * width, 1, units, units, gates, k.lanes};
    const Floats r = random(gates * units * units, 0.5);
    const Floats weights = packed(r, layout);
    const Floats projected = random(rows * gates * width, 3);
    const std::array in{random(rows * width), random(rows * width), random(rows * width)};
    std::array out{Floats(rows * width), Floats(rows * width)};
    const Index stride = round_up(gates * width, k.panel());
    Floats product(rows * stride);
    for (const Index part : {0, 1}) {
      k.cell({kind,
              projected.data(),
              {in[0].data(), in[1].data(), in[2].data()},
              {out[0].data(), out[1].data()},
              weights.data(),
              nullptr,
              {product.data(), stride},
              rows,
              units,
              width,
              share_of(width, part, 2, k.panel())});
    }

    for (Index i = 0; i < rows * units; ++i) {
      const Index row = i / units;
      const Index unit = i % units;
      const Index at = row * width + unit;
      const auto x = [&](Index gate) {
        return projected[row * gates * width + (unit / k.lanes * gates + gate) * k.lanes +
                         unit % k.lanes];
      };
      const auto h = [&](Index gate) {
        const float* state = &in[0][row * width];
        return std::inner_product(state, state + units, &r[(gate * units + unit) * units], 0.0);
      };
      const auto open = [&](Index gate) { return sigmoid(x(gate) + h(gate)); };
      std::array<double, 2> expected{std::tanh(x(0) + h(0)), 0};
      if (kind == kLstm) {
        const double c = open(2) * in[1][at] + open(0) * std::tanh(x(3) + h(3));
        expected = {open(1) * std::tanh(c), c};
      } else if (kind == kGru) {
        expected[0] = (1 - open(0)) * std::tanh(x(2) + open(1) * h(2)) + open(0) * in[0][at];
      } else if (kind == kGruReset) {
        expected = {open(1) * in[0][at], open(0)};
      } else if (kind == kGruBlend) {
        expected[0] = (1 - in[1][at]) * expected[0] + in[1][at] * in[2][at];
      }
      ASSERT_NEAR(out[0][at], expected[0], 3e-6) << "trial " << trial;
      ASSERT_NEAR(out[1][at], expected[1], 3e-6) << "trial " << trial;
    }
  }
}

TEST_P(KernelTest, ABlockOfASmallCellHasTheBitsOfItsSteps) {
  using enum CellKind;
  constexpr Index kSteps = 3;
  for (int trial = 0; trial < 3 * 48; ++trial) {
    const CellKind kind = std::array{kLstm, kGru, kTanh}[trial % 3];
    const Index units = 1 + trial / 3;
    const CellBlockFunction run_block = k.cell_block(kind, units);
    if (run_block == nullptr) continue;
    const Index gates = gate_count(kind);
    const Index width = round_up(units, k.lanes);
    const Index columns = round_up(gates * width, k.panel());
    const auto matrix = [&](Index depth) {
      return packed(random(gates * units * depth, 0.5),
                    {depth, gates * width, 1, depth, units, gates, k.lanes});
    };
    const Index features = pick(1, 4);
    const Floats weights = matrix(units);
    const Floats input_weights = matrix(features);
    const Floats bias = matrix(1);
    const Floats input_bias = matrix(1);
    const Floats x = random(kSteps * features, 3);
    Floats projected(kSteps * gates * width);
    k.gemm({{x.data(), features},
            input_weights.data(),
            input_bias.data(),
            {projected.data(), gates * width},
            kSteps,
            features,
            {0, gates * width}});
    std::array rings{Floats((1 + kSteps) * width), Floats((1 + kSteps) * width)};
    for (Floats& ring : rings) std::ranges::copy(random(units), ring.begin());
    Floats product(columns);
    for (Index at = 0; at < kSteps * width; at += width) {
      k.cell({kind,
              &projected[at * gates],
              {&rings[0][at], &rings[1][at]},
              {&rings[0][at + width], &rings[1][at + width]},
              weights.data(),
              bias.data(),
              {product.data(), columns},
              1,
              units,
              width,
              {0, width}});
    }

    for (const bool projects : {false, true}) {
      std::array got{Floats(kSteps * width, kNan), Floats(kSteps * width, kNan)};
      run_block({projects ? In{x.data(), features} : In{projected.data(), gates * width},
                 {rings[0].data(), rings[1].data()},
                 {{got[0].data(), width}, {got[1].data(), width}},
                 weights.data(),
                 bias.data(),
                 units,
                 kSteps,
                 projects ? input_weights.data() : nullptr,
                 input_bias.data(),
                 features});
      for (int i = 0; i < (kind == kLstm ? 2 : 1); ++i)
        ASSERT_EQ(got[i], Floats(rings[i].begin() + width, rings[i].end())) << "trial " << trial;
    }
  }
}

TEST_P(KernelTest, ACellsTanhIsAccurateAndKeepsANan) {
  for (int trial = 0; trial < 2000; ++trial) {
    Floats x = random(k.lanes, std::array{1e-3F, 1.0F, 10.0F}[trial % 3]);
    x[0] = std::array{kNan, kInfinity, -kInfinity, 0.0F, -3e30F}[trial % 5];
    Floats y(k.lanes);
    Floats product(k.panel());
    k.cell({CellKind::kTanh,
            x.data(),
            {x.data()},
            {y.data()},
            x.data(),
            nullptr,
            {product.data(), 0},
            1,
            0,
            k.lanes,
            {0, k.lanes}});
    ASSERT_THAT(y[0], testing::NanSensitiveFloatEq(std::tanh(x[0])));
    for (Index i = 1; i < k.lanes; ++i)
      ASSERT_NEAR(y[i] / std::tanh(double{x[i]}), 1, 6e-7) << x[i];
  }
}

TEST_P(KernelTest, AProductOfFewColumnsMatches) {
  for (const Index depth : {Index{1}, k.lanes, Index{37}, kMaxDotDepth}) {
    const Index columns = pick(1, kMaxDotColumns);
    const Floats a = random(3 * depth);
    const Floats b = random(depth * columns);
    const Floats bias = random(k.panel());
    const Floats weights = packed(b, {depth, columns, columns, 1});
    Floats c(3 * columns);
    k.gemm_dots({{a.data(), depth},
                 weights.data(),
                 bias.data(),
                 {c.data(), columns},
                 3,
                 depth,
                 {0, columns}});
    for (Index i = 0; i < 3 * columns; ++i) {
      double sum = bias[i % columns];
      for (Index d = 0; d < depth; ++d)
        sum += double{a[i / columns * depth + d]} * b[d * columns + i % columns];
      ASSERT_NEAR(c[i], sum, 1e-5) << "depth " << depth;
    }
  }
}

TEST_P(KernelTest, ASaturatedForgetGateKeepsTheCellExactly) {
  Floats projected(4 * k.lanes, -40);
  std::fill_n(&projected[2 * k.lanes], k.lanes, 40);
  const Floats c = random(k.lanes);
  Floats next_h(k.lanes);
  Floats next_c(k.lanes);
  Floats product(4 * k.lanes);
  k.cell({CellKind::kLstm,
          projected.data(),
          {c.data(), c.data()},
          {next_h.data(), next_c.data()},
          c.data(),
          nullptr,
          {product.data(), 0},
          1,
          0,
          k.lanes,
          {0, k.lanes}});
  EXPECT_EQ(next_c, c);
}

TEST_P(KernelTest, CorrelateMatches) {
  for (int trial = 0; trial < 150; ++trial) {
    const Index filters = pick(1, 9);
    const Index positions = pick(k.lanes, (trial % 2 == 0 ? 4 : 18) * k.lanes);
    std::vector<Index> offsets(pick(1, 7));
    for (Index& offset : offsets) offset = pick(0, 9);
    const Index taps = std::ssize(offsets);
    const Floats x = random(positions + std::ranges::max(offsets));
    const Floats weights = random(filters * taps);
    const Floats bias = random(filters);
    Floats y(filters * positions);
    k.correlate({x.data(),
                 offsets.data(),
                 weights.data(),
                 bias.data(),
                 {y.data(), positions},
                 filters,
                 taps,
                 positions,
                 taps});
    for (Index i = 0; i < filters * positions; ++i) {
      double sum = bias[i / positions];
      for (Index t = 0; t < taps; ++t)
        sum += double{weights[i / positions * taps + t]} * x[offsets[t] + i % positions];
      ASSERT_NEAR(y[i], sum, 2e-6) << "trial " << trial;
    }
  }
}

// Equal within a relative error, with NaN equal to itself.
bool agrees(float got, double expected, double floor) {
  if (std::isnan(expected) || std::isinf(static_cast<float>(expected))) {
    return std::isnan(expected) ? std::isnan(got) : got == static_cast<float>(expected);
  }
  return std::abs(got - expected) <= 5e-7 * std::max(std::abs(expected), floor);
}

TEST_P(KernelTest, UnaryFunctionsMatchInPlaceAndOnSpecialValues) {
  using enum UnaryKind;
  struct Case {
    UnaryKind kind;
    double (*expected)(double);
    double floor = 1e-30;  // Below this the error is absolute.
  };
  static constexpr auto kHard = [](double x) { return std::clamp(x / 4 + 0.5, 0.0, 1.0); };
  const std::vector<Case> cases{
      {kIdentity, [](double x) { return x; }},
      {kAbs, [](double x) { return std::abs(x); }},
      {kAcos, [](double x) { return std::acos(x); }},
      {kAsin, [](double x) { return std::asin(x); }},
      {kAtan, [](double x) { return std::atan(x); }},
      {kCos, [](double x) { return std::cos(x); }},
      {kErf, [](double x) { return std::erf(x); }},
      {kGelu, [](double x) { return x * std::erfc(-x / std::sqrt(2.0)) / 2; }, 2},
      {kLog, [](double x) { return std::log(x); }},
      {kRound, [](double x) { return std::rint(x); }},
      {kSign, [](double x) { return std::abs(x) > 0 ? std::copysign(1.0, x) : x; }},
      {kSin, [](double x) { return std::sin(x); }},
      {kSoftplus, [](double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }},
      {kSwish, [](double x) { return x * sigmoid(x); }, 1e-29},
      {kAffine, [](double x) { return x / 4 + 0.5; }},
      {kCeil, [](double x) { return std::ceil(x); }},
      {kClip, [](double x) { return std::clamp(x, 0.25, 0.5); }},
      {kElu, [](double x) { return x < 0 ? std::expm1(x) / 4 : x; }, 1},
      {kExp, [](double x) { return std::exp(x); }},
      {kFloor, [](double x) { return std::floor(x); }},
      {kHardSigmoid, kHard},
      {kHardSwish, [](double x) { return x * kHard(x); }},
      {kLeakyRelu, [](double x) { return x < 0 ? x / 4 : x; }},
      {kNeg, [](double x) { return -x; }},
      {kReciprocal, [](double x) { return 1 / x; }},
      {kRelu, [](double x) { return x < 0 ? 0 : x; }},
      {kScaledTanh, [](double x) { return std::tanh(x / 2) / 4; }},
      {kSigmoid, sigmoid},
      {kSoftsign, [](double x) { return x / (1 + std::abs(x)); }},
      {kSqrt, [](double x) { return std::sqrt(x); }},
      {kSquare, [](double x) { return x * x; }},
      {kTanh, [](double x) { return std::tanh(x); }},
      {kThresholdedRelu, [](double x) { return x <= 0.25 ? 0 : x; }},
  };
  for (const Case& c : cases) {
    for (Index columns = 1; columns < 3 * k.lanes + 9; ++columns) {
      Floats x = random(2 * columns, columns % 2 == 0 ? 4 : 100);
      x.back() = std::array{kNan, kInfinity, -kInfinity, 0.0F, 1e-20F, 88.7F, -3e9F}[columns % 7];
      Floats y = x;
      k.unary({c.kind, 0.25, 0.5}, {y.data(), columns}, {y.data(), columns}, 2, columns);
      for (std::size_t i = 0; i < x.size(); ++i) {
        ASSERT_PRED3(agrees, y[i], c.expected(x[i]), c.floor)
            << static_cast<int>(c.kind) << " of " << x[i];
      }
    }
  }
}

TEST_P(KernelTest, BinaryFunctionsMatchWithEveryBroadcast) {
  using enum BinaryKind;
  const std::vector<std::pair<BinaryKind, std::function<float(float, float)>>> cases{
      {kAdd, std::plus{}},
      {kSub, std::minus{}},
      {kMul, std::multiplies{}},
      {kDiv, std::divides{}},
      {kMin, [](float a, float b) { return std::isnan(b) ? b : std::min(a, b); }},
      {kMax, [](float a, float b) { return std::isnan(b) ? b : std::max(a, b); }},
      {kPRelu, [](float a, float b) { return a < 0 ? a * b : a; }},
  };
  for (const auto& [kind, expected] : cases) {
    for (int trial = 0; trial < 40; ++trial) {
      const Index columns = pick(1, 3 * k.lanes);
      const Index a_stride = trial % 2 == 0 ? columns : 1;
      const Index b_stride = trial % 4 < 2 ? columns : 1;
      Floats a = random(3 * a_stride);
      Floats b = random(3 * b_stride);
      a.front() = b.back() = kNan;
      Floats y(3 * columns);
      k.binary(kind, {{a.data(), a_stride}, a_stride == 1}, {{b.data(), b_stride}, b_stride == 1},
               {y.data(), columns}, 3, columns);
      for (Index i = 0; i < 3 * columns; ++i) {
        const float want =
            expected(a[a_stride == 1 ? i / columns : i], b[b_stride == 1 ? i / columns : i]);
        ASSERT_THAT(y[i], testing::NanSensitiveFloatEq(want)) << static_cast<int>(kind);
      }
    }
  }
}

TEST_P(KernelTest, RowStatisticsMatch) {
  for (const Index n : {1, 3, 8, 17, 64, 100, 40000}) {
    Floats x = random(n, 5);
    for (float& value : x) value -= 100;  // Exposes a sum of squares, and zeros in unused lanes.
    const Floats scale = random(n);
    const Floats shift = random(n);
    const double mean = std::accumulate(x.begin(), x.end(), 0.0) / static_cast<double>(n);
    double variance = 0;
    double total = 0;
    for (const float value : x) {
      variance += (value - mean) * (value - mean) / static_cast<double>(n);
      total += std::exp(double{value});
    }
    float got_mean = 0;
    Floats soft(n);
    Floats log_soft(n);
    Floats normal(n);
    k.reduce(BinaryKind::kAdd, {x.data(), 1, n, 1, {0, 1}}, 1 / static_cast<float>(n), &got_mean);
    k.softmax(false, {x.data(), n}, {soft.data(), n}, 1, n);
    k.softmax(true, {x.data(), n}, {log_soft.data(), n}, 1, n);
    k.layer_norm({scale.data(), shift.data(), 0.5}, {x.data(), n}, {normal.data(), n}, 1, n);
    ASSERT_NEAR(got_mean, mean, 5e-5);
    for (Index i = 0; i < n; ++i) {
      ASSERT_NEAR(soft[i] * total / std::exp(double{x[i]}), 1, 2e-6);
      ASSERT_NEAR(log_soft[i], x[i] - std::log(total), 4e-6);
      ASSERT_NEAR(normal[i], (x[i] - mean) / std::sqrt(variance + 0.5) * scale[i] + shift[i], 3e-5);
    }
  }
}

TEST(SelectKernels, ANameIsACeiling) {
  EXPECT_EQ(&select_kernels(""), runnable_kernels().front());
  EXPECT_EQ(&select_kernels("AVX512"), runnable_kernels().front());
  for (const Kernels* table : runnable_kernels()) EXPECT_EQ(&select_kernels(table->name), table);
  EXPECT_THAT([] { (void)select_kernels("sse9"); }, refuses_with("RONDEL_ISA", "'avx2'", "'sse9'"));
}

}  // namespace
}  // namespace rondel::kernels
