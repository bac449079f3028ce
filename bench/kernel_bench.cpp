// The kernels on one core, beside the machine's own limits, which are measured first. "of limit" is
// the share reached of whichever binds: the FMA rate, or the rate of reading that many bytes. An
// 8-bit product does not use the FMA unit, and can pass 1. RONDEL_ISA picks the instruction set.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <random>

#include "base/flush_denormals.h"
#include "kernels/narrow.h"
#include "primitives/weight_cache.h"

namespace rondel::kernels {
namespace {

using benchmark::Counter;

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

template <class Vector>
struct Probes {
  static constexpr int kLanes = sizeof(Vector) / sizeof(float);
  static constexpr int kChains = 12;
  static constexpr Index kRounds = 4096;

  // Returns how many multiply-adds it did.
  [[gnu::always_inline]] static double multiply_add() {
    // Under GCC 12, DoNotOptimize() can leave a float with other bits, and a denormal is slow.
    const volatile float seed = 0.5F;
    const Vector x = Vector{} + seed;
    Vector sums[kChains];
    for (int chain = 0; chain < kChains; ++chain) sums[chain] = x * static_cast<float>(chain);
    for (Index round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
      for (Vector& sum : sums) sum = sum * x + x;
    }
    float total = 0;
    for (const Vector& sum : sums) total += sum[0] + sum[kLanes - 1];
    benchmark::DoNotOptimize(total);
    return kRounds * kChains * kLanes;
  }

  // Returns how many bytes it read.
  [[gnu::always_inline]] static double read(std::span<const std::byte> bytes) {
    const auto* vectors = reinterpret_cast<const volatile Vector*>(bytes.data());
    const Index count = std::ssize(bytes) / Index{sizeof(Vector)};
#pragma GCC unroll 8
    for (Index i = 0; i < count; ++i) [[maybe_unused]] const Vector loaded = vectors[i];
    return static_cast<double>(bytes.size());
  }

  // With no bytes, the first.
  [[gnu::always_inline]] static double run(std::span<const std::byte> bytes) {
    return bytes.empty() ? multiply_add() : read(bytes);
  }
};

#if defined(__x86_64__)
[[gnu::target("avx512f")]] double probe_16(std::span<const std::byte> bytes) {
  return Probes<Floats16>::run(bytes);
}
[[gnu::target("avx2,fma")]] double probe_8(std::span<const std::byte> bytes) {
  return Probes<Floats8>::run(bytes);
}
#endif

double probe(std::span<const std::byte> bytes) {
#if defined(__x86_64__)
  static const Index lanes = select_kernels().lanes;
  if (lanes >= 8) return lanes == 16 ? probe_16(bytes) : probe_8(bytes);
#endif
  return Probes<Floats4>::run(bytes);
}

Tensor noise(const Shape& shape) {
  Tensor tensor(DType::kFloat32, shape);
  std::minstd_rand rng(1);
  for (float& x : tensor.mutable_values<float>())
    x = std::uniform_real_distribution(-0.1F, 0.1F)(rng);
  return tensor;
}

// The best rate of twenty short trials: bytes a second from a buffer of that size, or for 0,
// multiply-adds a second.
double limit_for(Index bytes) {
  using Clock = std::chrono::steady_clock;
  static std::map<Index, double> known;
  double& best = known[bytes];
  if (best > 0) return best;
  const Tensor buffer = noise({bytes / 4});
  for (int trial = 0; trial < 20; ++trial) {
    double done = 0;
    const Clock::time_point start = Clock::now();
    while (done < 1e8) done += probe(buffer.bytes());
    best = std::max(best, done / std::chrono::duration<double>(Clock::now() - start).count());
  }
  return best;
}

void report(benchmark::State& state, Index multiply_adds, Index bytes) {
  const auto work = static_cast<double>(multiply_adds);
  const auto read = static_cast<double>(bytes);
  if (multiply_adds > 0)
    state.counters["FLOP"] = Counter(2 * work, Counter::kIsIterationInvariantRate);
  if (bytes > 0) state.counters["bytes"] = Counter(read, Counter::kIsIterationInvariantRate);
  // The least time that a call could take, as a rate, is the share of the time that it did take.
  state.counters["of limit"] = Counter(std::max(work / limit_for(0), read / limit_for(bytes)),
                                       Counter::kIsIterationInvariantRate);
}

void machine(benchmark::State& state) {
  const Tensor buffer = noise({state.range(0) * 1024 / 4});
  double done = 0;
  for ([[maybe_unused]] const auto iteration : state) done = probe(buffer.bytes());
  const auto count = static_cast<Index>(done);
  state.range(0) == 0 ? report(state, count, 0) : report(state, 0, count);
}
BENCHMARK(machine)->Name("machine/fma")->Arg(0);
BENCHMARK(machine)->Name("machine/read")->ArgName("KB")->Arg(16)->Arg(256)->Arg(4096)->Arg(262144);

// An LSTM's recurrent product, alone or with its gates.
void lstm_kernel(benchmark::State& state, Precision precision, bool with_gates) {
  const FlushDenormals mode;
  const Kernels& k = select_kernels();
  const Index units = state.range(0);
  const Index rows = state.range(1);
  const Index columns = 4 * units;
  const auto weights = ops::WeightCache().packed(noise({units, columns}),
                                                 {units, columns, columns, 1}, 1, k, precision);
  const Tensor x = noise({rows, columns});
  Tensor product = noise({rows, columns});
  Tensor states = noise({4, rows, units});
  const auto state_at = [&](Index i) {
    return states.mutable_values<float>().data() + i * rows * units;
  };
  const Out sums{product.mutable_values<float>().data(), columns};
  const void* packed = weights->packed.bytes().data();
  Gemm gemm{{state_at(0), units}, packed, nullptr, sums, rows, units, {0, columns}};
  CellStep step{CellKind::kLstm,
                x.values<float>().data(),
                {state_at(0), state_at(1)},
                {state_at(2), state_at(3)},
                packed,
                nullptr,
                sums,
                rows,
                units,
                units,
                {0, units}};
  step.gemm = k.gemm_for(precision);
  for ([[maybe_unused]] const auto iteration : state) {
    with_gates ? k.cell(step) : step.gemm(gemm);
    gemm.backwards = step.backwards = !step.backwards;
  }
  report(state, rows * units * columns, std::ssize(weights->packed.bytes()));
}

void lstm_shapes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"units", "rows"})->ArgsProduct({{64, 128, 512, 1024}, {1, 4, 96}});
}
BENCHMARK_CAPTURE(lstm_kernel, product_fp32, Precision::kFp32, false)->Apply(lstm_shapes);
BENCHMARK_CAPTURE(lstm_kernel, product_f16, Precision::kF16, false)->Apply(lstm_shapes);
BENCHMARK_CAPTURE(lstm_kernel, product_bf16, Precision::kBf16, false)->Apply(lstm_shapes);
BENCHMARK_CAPTURE(lstm_kernel, product_int8, Precision::kInt8, false)->Apply(lstm_shapes);
BENCHMARK_CAPTURE(lstm_kernel, step_fp32, Precision::kFp32, true)->Apply(lstm_shapes);
BENCHMARK_CAPTURE(lstm_kernel, step_int8, Precision::kInt8, true)->Apply(lstm_shapes);

void convolution(benchmark::State& state) {
  constexpr Index kPositions = 1024;
  const Index channels = state.range(0);
  const Tensor x = noise({channels, kPositions + 2});
  const Tensor weights = noise({channels, channels, 3});
  Tensor y = noise({channels, kPositions});
  std::vector<Index> offsets(3 * channels);
  for (Index tap = 0; tap < 3 * channels; ++tap)
    offsets[tap] = tap / 3 * (kPositions + 2) + tap % 3;
  const Correlation work{x.values<float>().data(),
                         offsets.data(),
                         weights.values<float>().data(),
                         nullptr,
                         {y.mutable_values<float>().data(), kPositions},
                         channels,
                         3 * channels,
                         kPositions,
                         3 * channels};
  const Kernels& k = select_kernels();
  for ([[maybe_unused]] const auto iteration : state) k.correlate(work);
  report(state, 3 * channels * channels * kPositions, std::ssize(x.bytes()));
}
BENCHMARK(convolution)->ArgName("channels")->Arg(16)->Arg(64);

void layer_norm(benchmark::State& state) {
  constexpr Index kRows = 64;
  const Index columns = state.range(0);
  const Tensor x = noise({kRows, columns});
  Tensor y = noise({kRows, columns});
  const float* from = x.values<float>().data();
  const Kernels& k = select_kernels();
  for ([[maybe_unused]] const auto iteration : state)
    k.layer_norm({from, from, 1e-5F}, {from, columns}, {y.mutable_values<float>().data(), columns},
                 kRows, columns);
  report(state, 0, 2 * std::ssize(x.bytes()));
}
BENCHMARK(layer_norm)->ArgName("columns")->Arg(128)->Arg(1024);

}  // namespace
}  // namespace rondel::kernels

BENCHMARK_MAIN();
