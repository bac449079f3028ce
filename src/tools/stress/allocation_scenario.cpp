#include <algorithm>
#include <limits>

#include "tools/stress/failing_allocator.h"
#include "tools/stress/flaky_case.h"
#include "tools/stress/scenarios.h"

namespace rondel::stress {
namespace {

// Calls `work`, which makes about that many allocations, with some of them failing.
// True if it got through. It must not check its results, since that allocates too.
bool despite_failing_allocations(Rng& rng, std::int64_t allocations,
                                 const std::function<void()>& work) {
  const auto successes =
      static_cast<std::int64_t>(rng.next() % std::max<std::int64_t>(allocations, 1));
  try {
    const FailingAllocations failing(successes, rng.among({1, 1, 3, 1 << 30}));
    work();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kLimitExceeded) throw;
    return false;
  }
}

std::int64_t allocations_of(const std::function<void()>& work) {
  const FailingAllocations counting(std::numeric_limits<std::int64_t>::max(), 1);
  work();
  return FailingAllocations::attempts();
}

void starve_runs(Trial& trial, const Case& c, const SessionOptions& given) {
  const std::vector<Tensor> serial = Session(c.model, serial_options(given)).run(c.feeds);
  const SessionOptions options = random_options(trial.rng, given);
  std::optional<Session> session;
  std::vector<Tensor> outputs;
  const auto run = [&] {
    if (!session) session.emplace(c.model, options);
    outputs = session->run(c.feeds);
  };
  const std::int64_t cold = allocations_of(run);
  const std::int64_t warm = allocations_of(run);
  for (int round = 0; round < 8; ++round) {
    if (round % 2 == 0) session.reset();
    if (despite_failing_allocations(trial.rng, session ? warm : cold, run))
      trial.expect_same(outputs, serial, c.name + ", short of memory");
    run();
    trial.expect_same(outputs, serial, c.name + ", after a failed allocation");
  }
}

// A push that fails must leave every stream where it was.
void starve_pushes(Trial& trial) {
  const StreamCase c = random_stream_case(static_cast<std::uint32_t>(trial.rng.next()));
  Stream reference = Session(c.model, serial_options()).stream({});
  const Session session(c.model, random_options(trial.rng));
  std::vector<Stream> streams(trial.rng.pick(1, 5), session.stream({}));
  std::vector<Stream*> all;
  all.reserve(streams.size());
  for (Stream& stream : streams) all.push_back(&stream);
  for (const NamedTensors& chunk : c.chunks) {
    const std::vector<NamedTensors> feeds(all.size(), chunk);
    std::vector<NamedTensors> outputs(1);
    const auto push = [&] {
      if (all.size() > 1) {
        outputs = push_streams(all, feeds);
      } else {
        outputs[0] = streams[0].push(chunk);
      }
    };
    if (!despite_failing_allocations(trial.rng, trial.rng.among({10, 100, 3000}), push)) push();
    const NamedTensors serial = reference.push(chunk);
    for (const NamedTensors& own : outputs)
      trial.expect_same(own, serial, "a stream, after a failed allocation");
  }
}

}  // namespace

void stress_allocations(Trial& trial) {
  Rng& rng = trial.rng;
  if (rng.one_in(3)) return starve_pushes(trial);
  if (rng.one_in(2)) {
    const auto seed = static_cast<std::uint32_t>(rng.next());
    return starve_runs(trial, random_net(seed, seed % 2 == 0), {});
  }
  Script script;
  const FlakyCase flaky = flaky_case(rng, script, true);
  starve_runs(trial, flaky.c, flaky.options);
}

}  // namespace rondel::stress
