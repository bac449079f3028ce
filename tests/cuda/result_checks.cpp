#include <fmt/core.h>

#include <fstream>
#include <random>
#include <sstream>
#include <thread>

#include "checks.h"
#include "tools/cli/npy.h"

namespace rondel::cuda {
namespace {

constexpr double kTf32Tolerance = 1e-2;
constexpr int kStreamCounts[] = {1, 2, 4, 8};

// The usual ones; then nothing in one block; then also every product in cuBLAS.
constexpr Thresholds kThresholds[] = {{}, {0, 1 << 30, 0}, {0, 0, 0}};

// An unpacked .npz file, which spares the bundle a zip library.
NamedTensors read_inputs(const std::filesystem::path& folder) {
  NamedTensors feeds;
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder)) {
    if (!file.is_regular_file()) continue;
    std::ostringstream bytes;
    bytes << std::ifstream(file.path(), std::ios::binary).rdbuf();
    feeds[file.path().lexically_relative(folder).replace_extension()] = cli::parse_npy(bytes.str());
  }
  return feeds;
}

}  // namespace

void check_kernels(Checker& checker) {
  for (const Case& c : kernel_cases()) {
    const Expectation expected(c);
    for (const Thresholds& thresholds : kThresholds) {
      const CheckedSession on = checker.open(c.model, {.block_steps = 4}, thresholds);
      if (on.session.explain(c.feeds).nets[0].operators.size() != 1)
        checker.complain(c.name, "it is not one part");
      checker.compare(expected, on, 3);
    }
    checker.compare(expected, checker.open(c.model, {.tf32 = true}, kThresholds[2]), 1,
                    kTf32Tolerance);
  }
}

void check_nets(Checker& checker, int count) {
  std::mt19937 rng;  // Its default seed makes the same choices in every run.
  for (int seed = 0; seed < count; ++seed) {
    for (const bool backward : {false, true}) {
      const Case c = stress::random_net(seed, backward);
      const Expectation expected(c);
      for (const int streams : kStreamCounts) {
        const CudaOptions options{streams, StreamAssignment(rng() % 2), false,
                                  static_cast<int>(rng() % 5)};
        const Thresholds& thresholds = kThresholds[rng() % 2 == 0 ? 0 : 1 + rng() % 2];
        const CheckedSession on = checker.open(c.model, options, thresholds);
        checker.compare(expected, on, rng() % 8 == 0 ? 3 : 1);
      }
    }
  }
}

void check_model(Checker& checker, const std::filesystem::path& folder, bool simulated) {
  const Case c{folder, Model::load(folder / "model.onnx"), read_inputs(folder / "inputs")};
  const Expectation expected(c);
  for (const int streams : kStreamCounts) {
    const auto assignment =
        streams == 2 ? StreamAssignment::kByTimestep : StreamAssignment::kByLayer;
    const CheckedSession on = checker.open(c.model, {streams, assignment});
    if (streams == 1)  // A quantised model may have none.
      fmt::print("{} parts are on the device\n", on.session.explain(c.feeds).device_parts.size());
    checker.compare(expected, on, !simulated ? 3 : streams < 8 ? 1 : 2);
  }
}

// While some threads replay, others plan, allocate, capture and free.
void check_callers(Checker& checker) {
  const auto stack = [](int steps) { return TimedShape{"", "lstm", 3, 20, steps}.build(); };
  const Model model = stack(1).model;
  const CheckedSession shared = checker.open(model);
  std::vector<Expectation> lengths;
  for (const int steps : {3, 17, 40, 90})
    lengths.emplace_back(Case{fmt::format("{} steps", steps), model, stack(steps).feeds});
  std::vector<std::jthread> threads(6);
  for (int caller = 0; caller < std::ssize(threads); ++caller) {
    threads[caller] = std::jthread([&, caller] {
      for (int run = 0; run < 12; ++run) {
        const Expectation& expected = lengths[(caller + run / 3) % lengths.size()];
        checker.expect_close(fmt::format("caller {}, {}", caller, expected.name), [&] {
          const Session session = caller == 0 ? checker.open(model).session : shared.session;
          return stress::largest_error(session.run(expected.feeds[run % 2]),
                                       expected.outputs[run % 2]);
        });
      }
    });
  }
}

// Two streams of a session take the same chunks in opposite orders.
void check_streams(Checker& checker) {
  const auto values = [](const NamedTensors& outputs) {
    return std::vector{outputs.begin()->second};
  };
  for (std::uint32_t seed = 0; seed < 12; ++seed) {
    const stress::StreamCase c = stress::random_stream_case(seed);
    const Session device = checker.open(c.model).session;
    const Session cpu(c.model, {.threads = 1});
    rondel::Stream streams[] = {device.stream(), device.stream()};
    rondel::Stream references[] = {cpu.stream(), cpu.stream()};
    for (std::size_t i = 0; i < c.chunks.size(); ++i) {
      for (const int own : {0, 1}) {
        const NamedTensors& chunk = c.chunks[own == 0 ? i : c.chunks.size() - 1 - i];
        checker.expect_close(fmt::format("stream {} of case {}, chunk {}", own, seed, i), [&] {
          return stress::largest_error(values(streams[own].push(chunk)),
                                       values(references[own].push(chunk)));
        });
      }
    }
  }
}

}  // namespace rondel::cuda
