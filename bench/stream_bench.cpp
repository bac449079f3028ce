// Many streams of Silero VAD: their speed apart and together, and what an open one costs.
//
//   stream_bench [BENCHMARK FLAG]... silero_vad.onnx
#include <benchmark/benchmark.h>
#include <malloc.h>

#include <cstdio>
#include <random>

#include "rondel/session.h"

namespace {

const char* model_file = nullptr;

// Each stream has a frame of its own.
struct Listeners {
  Listeners(std::int64_t count, std::int64_t threads)
      : session(model_file, {.threads = static_cast<int>(threads)}),
        streams(count, session.stream()) {
    std::mt19937 rng(0);
    for (rondel::Stream& stream : streams) {
      rondel::Tensor frame(rondel::DType::kFloat32, {1, 576});
      for (float& sample : frame.mutable_values<float>())
        sample = std::uniform_real_distribution(-0.5F, 0.5F)(rng);
      feeds.push_back(
          {{"input", frame}, {"sr", rondel::Tensor::copy_of<std::int64_t>({}, {16000})}});
      all.push_back(&stream);
    }
  }

  rondel::Session session;
  std::vector<rondel::Stream> streams;
  std::vector<rondel::Stream*> all;
  std::vector<rondel::NamedTensors> feeds;
};

template <class Step>
void count_frames(benchmark::State& state, const Step& step) {
  Listeners listeners(state.range(0), state.range(1));
  step(listeners);
  for ([[maybe_unused]] auto _ : state) step(listeners);
  state.counters["frames"] = benchmark::Counter(static_cast<double>(state.range(0)),
                                                benchmark::Counter::kIsIterationInvariantRate);
}

void apart(benchmark::State& state) {
  count_frames(state, [](Listeners& own) {
    for (std::size_t i = 0; i < own.streams.size(); ++i) own.streams[i].push(own.feeds[i]);
  });
}

void together(benchmark::State& state) {
  count_frames(state, [](Listeners& own) { (void)rondel::push_streams(own.all, own.feeds); });
}

// The heap's growth, with the allocator's own overhead, for streams that have each had a push.
void open_streams(benchmark::State& state) {
  constexpr double kStateBytes = 2 * 128 * sizeof(float);
  const auto heap_bytes = [] {
    return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd);
  };
  Listeners first(1, 1);
  first.streams[0].push(first.feeds[0]);
  for ([[maybe_unused]] auto _ : state) {
    const double before = heap_bytes();
    std::vector<rondel::Stream> streams;
    while (std::ssize(streams) < state.range(0))
      streams.emplace_back(first.session.stream()).push(first.feeds[0]);
    state.counters["bytes_beyond_state"] =
        (heap_bytes() - before) / static_cast<double>(streams.size()) - kStateBytes;
  }
}

BENCHMARK(apart)->ArgNames({"streams", "threads"})->ArgsProduct({{64}, {1, 2}})->UseRealTime();
BENCHMARK(together)
    ->ArgNames({"streams", "threads"})
    ->ArgsProduct({{4, 16, 64}, {1, 2}})
    ->UseRealTime();
BENCHMARK(open_streams)->ArgName("streams")->Arg(10000)->Unit(benchmark::kMillisecond);

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc != 2) {
    (void)std::fprintf(stderr, "usage: stream_bench [BENCHMARK FLAG]... silero_vad.onnx\n");
    return 2;
  }
  model_file = argv[1];
  benchmark::RunSpecifiedBenchmarks();
}
