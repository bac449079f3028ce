// The program behind scripts/gpu-check. It exits 0 if all is well, 1 if not, and 2 for bad usage.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "case.h"
#include "cuda/simulator.h"
#include "tools/cli/npy.h"

namespace rondel::cuda {
namespace {

constexpr const char* kUsage = R"(usage: rondel_gpu_check gpu|sim JOB
  kernels         every kernel, in each way of launching it
  nets COUNT      random step nets, in both directions
  model FOLDER    model.onnx on inputs/NAME.npy
  time [WORK]     microseconds a call, as a table; WORK is Thresholds::one_block_work
)";

constexpr double kTolerance = 1e-4;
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

class Checker {
 public:
  explicit Checker(bool simulated) : simulated_(simulated) {}

  void check_kernels() {
    for (const Case& c : kernel_cases()) {
      const std::vector<Tensor> expected = on_cpu(c);
      for (const Thresholds& thresholds : kThresholds) {
        const Session session = open(c, {.block_steps = 4}, thresholds);
        if (session.explain(c.feeds).nets[0].operators.size() != 1) complain(c, "is not one part");
        compare(c, session, expected, 3);
      }
      compare(c, open(c, {.tf32 = true}, kThresholds[2]), expected, 1, kTf32Tolerance);
    }
  }

  void check_nets(int count) {
    for (int seed = 0; seed < count; ++seed) {
      for (const bool backward : {false, true}) {
        const Case c = stress::random_net(seed, backward);
        const std::vector<Tensor> expected = on_cpu(c);
        for (const int streams : kStreamCounts) {
          const CudaOptions options{streams, StreamAssignment(rng_() % 2), false,
                                    static_cast<int>(rng_() % 5)};
          const Thresholds& thresholds = kThresholds[rng_() % 2 == 0 ? 0 : 1 + rng_() % 2];
          compare(c, open(c, options, thresholds), expected, rng_() % 4 == 0 ? 2 : 1);
        }
      }
    }
  }

  void check_model(const std::filesystem::path& folder) {
    const Case c{folder, Model::load(folder / "model.onnx"), read_inputs(folder / "inputs")};
    const std::vector<Tensor> expected = on_cpu(c);
    for (const int streams : kStreamCounts) {
      const auto assignment =
          streams == 2 ? StreamAssignment::kByTimestep : StreamAssignment::kByLayer;
      const Session session = open(c, {streams, assignment});
      if (session.explain(c.feeds).device_parts.empty()) complain(c, "stays on the CPU");
      compare(c, session, expected, simulated_ && streams < 8 ? 1 : 2);
    }
  }

  // The simulator gets small shapes, since its times mean nothing.
  void time_shapes(const Thresholds& thresholds) {
    fmt::print(
        "group\tname\tcell\tlayers\thidden\tsteps\tbatch\tfeatures\tdirections"
        "\tone_stream\tby_layer\tby_timestep\n");
    for (TimedShape s : timed_shapes()) {
      if (simulated_) s = {s.group, s.cell, s.layers, 8, 6, s.batch, 4, s.directions};
      const Case c = s.build();
      const std::vector<Tensor> expected = on_cpu(c);
      fmt::print("{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}", s.group, c.name, s.cell, s.layers, s.hidden,
                 s.steps, s.batch, s.features, s.directions);
      for (const CudaOptions& options : {CudaOptions{.streams = 1},
                                         CudaOptions{},
                                         {.assignment = StreamAssignment::kByTimestep}}) {
        const Session session = open(c, options, thresholds);
        compare(c, session, expected, 3);
        fmt::print("\t{:.1f}", median_microseconds(session, c.feeds));
      }
      fmt::print("\n");
    }
  }

  [[nodiscard]] int finish() const {
    fmt::print(stderr, "{} runs, {} failures; the largest error in float32 was {:.1e}\n", runs_,
               failures_, largest_);
    return failures_ == 0 ? 0 : 1;
  }

 private:
  static std::vector<Tensor> on_cpu(const Case& c) {
    return Session(c.model, {.threads = 1}).run(c.feeds);
  }

  Session open(const Case& c, CudaOptions options, const Thresholds& thresholds = {}) {
    setting_ = fmt::format("{} streams by {}, blocks of {}, thresholds {} and {}", options.streams,
                           options.assignment == StreamAssignment::kByLayer ? "layer" : "timestep",
                           options.block_steps, thresholds.one_block_work, thresholds.library_rows);
    options.stand_in = simulated_ ? make_simulator({static_cast<std::uint32_t>(rng_()), thresholds})
                                  : open_gpu(0, thresholds);
    return Session(c.model, {.threads = 1, .device = "cuda", .cuda = options});
  }

  void complain(const Case& c, std::string_view fault) {
    fmt::print(stderr, "FAILED: {} ({}): {}\n", c.name, setting_, fault);
    ++failures_;
  }

  // A second run captures the graphs that the first has not, and a third only replays.
  void compare(const Case& c, const Session& session, const std::vector<Tensor>& expected, int runs,
               double tolerance = kTolerance) {
    for (int run = 0; run < runs; ++run, ++runs_) {
      try {
        const double error = stress::largest_error(session.run(c.feeds), expected);
        if (tolerance == kTolerance) largest_ = std::max(largest_, error);
        if (error > tolerance)
          return complain(c, fmt::format("run {} is off by {:.1e}", run, error));
      } catch (const Error& error) {
        return complain(c, error.what());
      }
    }
  }

  [[nodiscard]] double median_microseconds(const Session& session,
                                           const NamedTensors& feeds) const {
    using Timer = std::chrono::steady_clock;
    const auto end = Timer::now() + std::chrono::milliseconds(simulated_ ? 0 : 300);
    std::vector<double> times;
    while (times.empty() || Timer::now() < end) {
      const auto start = Timer::now();
      (void)session.run(feeds);
      times.push_back(std::chrono::duration<double, std::micro>(Timer::now() - start).count());
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

  bool simulated_;
  std::mt19937 rng_;  // Its default seed makes the same choices in every run.
  std::string setting_;
  int runs_ = 0;
  int failures_ = 0;
  double largest_ = 0;
};

int run_check(const std::vector<std::string>& words) {
  const auto is = [&](const char* job, std::size_t count) {
    return words.size() == count && (words[0] == "gpu" || words[0] == "sim") && words[1] == job;
  };
  Checker checker(!words.empty() && words[0] == "sim");
  if (is("kernels", 2)) {
    checker.check_kernels();
  } else if (is("nets", 3)) {
    checker.check_nets(std::stoi(words[2]));
  } else if (is("model", 3)) {
    checker.check_model(words[2]);
  } else if (is("time", 2) || is("time", 3)) {
    checker.time_shapes(words.size() == 2 ? Thresholds{} : Thresholds{std::stol(words[2])});
  } else {
    fmt::print(stderr, "{}", kUsage);
    return 2;
  }
  return checker.finish();
}

}  // namespace
}  // namespace rondel::cuda

int main(int argc, char** argv) {
  try {
    return rondel::cuda::run_check({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "rondel_gpu_check: %s\n", error.what());
    return 1;
  }
}
