#include <fmt/core.h>

#include "cuda/simulator.h"
#include "tools/stress/cases/case.h"
#include "tools/stress/scenarios.h"

namespace rondel::stress {
namespace {

// A device rounds differently from the CPU, so its reference for bits is itself on one stream.
void check_device(Trial& trial, bool simulated) {
  Rng& rng = trial.rng;
  const auto seed = static_cast<std::uint32_t>(rng.next());
  const Case c = random_net(seed, rng.one_in(2));
  const int block_steps = rng.pick(1, 7);
  const auto open = [&](int streams) {
    CudaOptions cuda{streams,
                     rng.among({StreamAssignment::kByLayer, StreamAssignment::kByTimestep}), false,
                     block_steps};
    if (simulated)
      cuda.stand_in = cuda::make_simulator({.seed = static_cast<std::uint32_t>(rng.next())});
    return Session(c.model, {.threads = 1, .device = "cuda", .cuda = cuda});
  };
  // Each reference is a session's first run, which replays nothing.
  const NamedTensors feeds[] = {c.feeds, other_feeds(c.feeds)};
  const std::vector<Tensor> one_stream[] = {open(1).run(feeds[0]), open(1).run(feeds[1])};
  const double error =
      largest_error(one_stream[0], Session(c.model, serial_options()).run(c.feeds));
  if (error > 1e-4) throw Failure(fmt::format("{}: {} away from the CPU's result", c.name, error));
  const int streams = rng.pick(2, 8);
  const Session session = open(streams);
  // Work is issued directly the first time, captured the second, and replayed the third.
  trial.on_threads(simulated ? 1 : rng.pick(1, 4), [&](Rng& /*own*/) {
    for (int round = 0; round < 3; ++round)
      trial.expect_same(session.run(feeds[round % 2]), one_stream[round % 2],
                        fmt::format("{} on {} streams", c.name, streams));
  });
}

}  // namespace

void stress_simulator(Trial& trial) { check_device(trial, true); }

void stress_gpu(Trial& trial) {
  try {
    const Session opened(random_net(0, false).model, {.device = "cuda"});
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kUnsupported) throw Skip(error.what());
    throw;
  }
  check_device(trial, false);
}

}  // namespace rondel::stress
