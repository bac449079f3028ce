#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "stress/cases/case.h"
#include "stress/elsewhere.h"
#include "stress/failing_allocator.h"
#include "stress/scenarios.h"

namespace rondel::stress {
namespace {

enum class Mishap { kNone, kThrow, kThrowOddly, kFailLate, kThrowAndFinishLate, kDrop, kCancel };

// What goes wrong in the next run, and at which call of an operator.
struct Script {
  std::atomic<Mishap> mishap{Mishap::kNone};
  std::atomic<int> calls_left{0};
  std::atomic<int> lateness_us{0};
  std::atomic<int> at_work{0};  // Asynchronous steps.
  std::stop_source source;

  Mishap next() {
    // Relaxed: they are set between runs, and must not order the calls within one.
    return calls_left.fetch_sub(1, std::memory_order_relaxed) == 0
               ? mishap.load(std::memory_order_relaxed)
               : Mishap::kNone;
  }
};

void halve(const Operands& io) {
  std::ranges::transform(io.input<float>(0), io.output<float>(0).begin(),
                         [](float x) { return x / 2; });
}

void run_step(Script& script, const Operands& io) {
  const Mishap mishap = script.next();
  if (mishap == Mishap::kThrowOddly) throw 1;
  if (mishap == Mishap::kCancel) {
    script.source.request_stop();
  } else if (mishap != Mishap::kNone) {
    throw std::runtime_error("as planned");
  }
  halve(io);
}

void start_step(Script& script, const Operands& io, Completion done) {
  const Mishap mishap = script.next();
  if (mishap == Mishap::kThrow) throw std::runtime_error("as planned");
  if (mishap == Mishap::kThrowOddly) throw 1;
  if (mishap == Mishap::kCancel) script.source.request_stop();
  script.at_work.fetch_add(1, std::memory_order_relaxed);  // Relaxed: the run's end must order it.
  const std::chrono::microseconds delay(mishap != Mishap::kNone ? script.lateness_us.load() : 0);
  call_elsewhere(delay, [&script, io, mishap, done = std::move(done)] {
    halve(io);
    script.at_work.fetch_sub(1, std::memory_order_relaxed);
    if (mishap == Mishap::kDrop) return;
    done(mishap == Mishap::kFailLate ? std::make_exception_ptr(std::runtime_error("as planned"))
                                     : nullptr);
  });
  if (mishap == Mishap::kThrowAndFinishLate) throw std::runtime_error("as planned");
}

// Layers of a simple recurrence, each with a "Now" or a "Later" operator inside it or behind it.
struct FlakyCase {
  FlakyCase(Dice& dice, Script& script, bool with_async) {
    CaseBuilder b(static_cast<std::uint32_t>(dice.next()));
    const int steps = dice.pick(1, 40);
    const int width = dice.pick(1, 12);
    const int layers = dice.pick(1, 4);
    StepNetBuilder net = b.step_net({.backward = dice.one_in(2)});
    Value x = net.sequence(b.feed({steps, 1, width}));
    for (int layer = 0; layer < layers; ++layer) {
      const State h = net.state(b.weights({1, width}, 1));
      const Value sum =
          net.op("Add", {x, net.op("MatMul", {net.link(h), b.weights({width, width}, width)})});
      const Value plain = net.op("Tanh", {sum});
      x = net.op(with_async && dice.one_in(2) ? "Later" : "Now", {plain});
      net.update(h, dice.one_in(2) ? x : plain);
    }
    b.result(net.collect(x));
    c.emplace(b.finish("a net with custom operators"));
    calls = steps * layers;
    options.operators["Now"] = [&script](const OperatorSite& site) {
      return CustomKernel{site.inputs, [&script](const Operands& io) { run_step(script, io); }};
    };
    options.operators["Later"] = [&script](const OperatorSite& site) {
      return CustomKernel{site.inputs, {}, [&script](const Operands& io, Completion done) {
                            start_step(script, io, std::move(done));
                          }};
    };
  }

  std::optional<Case> c;
  SessionOptions options;
  int calls = 0;
};

// The error's code, or none if the call succeeded.
std::optional<ErrorCode> outcome_of(const std::function<void()>& call) {
  try {
    call();
    return std::nullopt;
  } catch (const Error& error) {
    return error.code();
  }
}

// Calls `work` with some of its allocations failing, at a place chosen from how many `work` makes.
// True if it got through. It must not check its results, since that allocates too.
bool despite_failing_allocations(Dice& dice, std::int64_t allocations,
                                 const std::function<void()>& work) {
  const auto successes =
      static_cast<std::int64_t>(dice.next() % std::max<std::int64_t>(allocations, 1));
  try {
    const FailingAllocations failing(successes, dice.among({1, 1, 3, 1 << 30}));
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
  const SessionOptions options = random_options(trial.dice, given);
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
    if (despite_failing_allocations(trial.dice, session ? warm : cold, run))
      trial.expect_same(outputs, serial, c.name + ", short of memory");
    run();
    trial.expect_same(outputs, serial, c.name + ", after a failed allocation");
  }
}

// A push that fails must leave every stream where it was.
void starve_pushes(Trial& trial) {
  const StreamCase c = random_stream_case(static_cast<std::uint32_t>(trial.dice.next()));
  Stream reference = Session(c.model, serial_options()).stream({});
  const Session session(c.model, random_options(trial.dice));
  std::vector<Stream> streams(trial.dice.pick(1, 5), session.stream({}));
  std::vector<Stream*> all;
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
    if (!despite_failing_allocations(trial.dice, trial.dice.among({10, 100, 3000}), push)) push();
    const NamedTensors serial = reference.push(chunk);
    for (const NamedTensors& own : outputs)
      trial.expect_same(own, serial, "a stream, after a failed allocation");
  }
}

}  // namespace

void stress_failures(Trial& trial) {
  Dice& dice = trial.dice;
  Script script;
  const FlakyCase flaky(dice, script, dice.pick(0, 2) > 0);
  const Case& c = *flaky.c;
  const std::vector<Tensor> serial = Session(c.model, serial_options(flaky.options)).run(c.feeds);
  const SessionOptions options = random_options(dice, flaky.options);
  const Session session(c.model, options);
  for (int round = 0; round < 6; ++round) {
    const auto mishap = static_cast<Mishap>(dice.pick(0, static_cast<int>(Mishap::kCancel)));
    const std::string what =
        fmt::format("mishap {}, {}", static_cast<int>(mishap), describe(options));
    script.mishap = mishap;
    script.calls_left = dice.pick(0, flaky.calls - 1);
    script.lateness_us = dice.pick(0, 1500);
    script.source = {};
    RunOptions limits{.stop = script.source.get_token()};
    ErrorCode wanted =
        mishap == Mishap::kCancel ? ErrorCode::kCancelled : ErrorCode::kOperatorFailed;
    if (mishap == Mishap::kNone && dice.one_in(2)) {
      limits.deadline = deadline_in(1e-6 * dice.pick(0, 500));
      wanted = ErrorCode::kTimedOut;
    } else if (mishap == Mishap::kNone) {
      call_elsewhere(std::chrono::microseconds(dice.pick(0, 500)),
                     [source = script.source]() mutable { source.request_stop(); });
      wanted = ErrorCode::kCancelled;
    }
    const std::optional<ErrorCode> outcome =
        outcome_of([&] { trial.expect_same(session.run({}, c.feeds, limits), serial, what); });
    // A request to stop may come too late, but an operator's failure may never be lost.
    if (outcome ? *outcome != wanted : wanted == ErrorCode::kOperatorFailed)
      throw Failure(what +
                    (outcome ? ": the run failed with the wrong code" : ": the run succeeded"));
    if (script.at_work.load(std::memory_order_relaxed) != 0)
      throw Failure(what + ": the run ended before its operators had");
    script.mishap = Mishap::kNone;
    trial.expect_same(session.run(c.feeds), serial, "the run after " + what);
  }
}

void stress_allocations(Trial& trial) {
  Dice& dice = trial.dice;
  if (dice.one_in(3)) return starve_pushes(trial);
  if (dice.one_in(2)) {
    const auto seed = static_cast<std::uint32_t>(dice.next());
    return starve_runs(trial, random_net(seed, seed % 2 == 0), {});
  }
  Script script;
  const FlakyCase flaky(dice, script, true);
  starve_runs(trial, *flaky.c, flaky.options);
}

}  // namespace rondel::stress
