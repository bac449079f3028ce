// The program behind scripts/gpu-check. It exits 0 if all is well, 1 if not, and 2 for bad usage.
#include <fmt/core.h>

#include <atomic>
#include <cstdio>

#include "checks.h"
#include "cuda/simulator.h"
#include "tools/stress/stress.h"

namespace rondel::cuda {
namespace {

constexpr const char* kUsage = R"(usage: rondel_gpu_check gpu|sim JOB
  kernels         every kernel, in each way of launching it
  nets COUNT      random step nets, in both directions
  model FOLDER    model.onnx on inputs/NAME.npy
  callers         many threads on one session
  streams         streams of one session, pushed in turn
  stress SECONDS  the stress suite's scenario for the device
  host            beside a program that captures and synchronises; only on a GPU
  fault           a kernel that faults must be reported; only on a GPU
  shapes          lists the shapes that are timed
  time [WORK]     microseconds a call; WORK is Thresholds::one_block_work
  cpu             the same on the CPU, from one thread to all
)";

int run_stress_scenario(bool simulated, double seconds) {
  stress::Options options;
  options.seconds = seconds;
  options.scenarios = {simulated ? "simulator" : "gpu"};
  const stress::Results results = stress::run(options, [](const stress::Results& /*so_far*/) {});
  const stress::ScenarioResult& scenario = results.scenarios.at(0);
  fmt::print(stderr, "{} cases and {} checks passed\n", scenario.cases, scenario.checks);
  if (!scenario.skipped.empty()) fmt::print(stderr, "FAILED: {}\n", scenario.skipped);
  if (results.fault)
    fmt::print(stderr, "FAILED: case {}: {}\n", results.fault->case_number, results.fault->cause);
  return results.fault || results.interrupted || scenario.cases == 0 ? 1 : 0;
}

int run_check(const std::vector<std::string>& words) {
  const auto is = [&](const char* job, std::size_t count) {
    return words.size() == count && (words[0] == "gpu" || words[0] == "sim") && words[1] == job;
  };
  const bool simulated = !words.empty() && words[0] == "sim";
  std::atomic<std::uint32_t> seed = 0;
  Checker checker([&](const Thresholds& thresholds) {
    return simulated ? make_simulator({seed++, thresholds}) : open_gpu(0, thresholds);
  });
  if (is("stress", 3)) return run_stress_scenario(simulated, std::stod(words[2]));
  if (is("shapes", 2) || is("cpu", 2)) {
    words[1] == "cpu" ? time_cpu(simulated) : print_shapes(simulated);
    return 0;
  }
  if (is("kernels", 2)) {
    check_kernels(checker);
  } else if (is("nets", 3)) {
    check_nets(checker, std::stoi(words[2]));
  } else if (is("model", 3)) {
    check_model(checker, words[2], simulated);
  } else if (is("callers", 2)) {
    check_callers(checker);
  } else if (is("streams", 2)) {
    check_streams(checker);
#ifdef RONDEL_HAS_CUDA_TOOLKIT
  } else if (is("host", 2) && !simulated) {
    check_host_program(checker);
  } else if (is("fault", 2) && !simulated) {
    check_fault(checker);
#endif
  } else if (is("time", 2) || is("time", 3)) {
    time_device(checker, simulated,
                words.size() == 2 ? Thresholds{} : Thresholds{std::stol(words[2])});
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
