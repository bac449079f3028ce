#include <fmt/core.h>

#include "tools/stress/elsewhere.h"
#include "tools/stress/flaky_case.h"
#include "tools/stress/scenarios.h"

namespace rondel::stress {
namespace {

// The error's code, or none if the call succeeded.
std::optional<ErrorCode> outcome_of(const std::function<void()>& call) {
  try {
    call();
    return std::nullopt;
  } catch (const Error& error) {
    return error.code();
  }
}

}  // namespace

void stress_failures(Trial& trial) {
  Rng& rng = trial.rng;
  Script script;
  const FlakyCase flaky = flaky_case(rng, script, rng.pick(0, 2) > 0);
  const Case& c = flaky.c;
  const std::vector<Tensor> serial = Session(c.model, serial_options(flaky.options)).run(c.feeds);
  const SessionOptions options = random_options(rng, flaky.options);
  const Session session(c.model, options);
  for (int round = 0; round < 6; ++round) {
    const auto mishap = static_cast<Mishap>(rng.pick(0, static_cast<int>(Mishap::kCancel)));
    const std::string what =
        fmt::format("mishap {}, {}", static_cast<int>(mishap), describe(options));
    script.mishap = mishap;
    script.calls_left = rng.pick(0, flaky.calls - 1);
    script.lateness_us = rng.pick(0, 1500);
    script.source = {};
    RunOptions limits{.stop = script.source.get_token()};
    ErrorCode wanted =
        mishap == Mishap::kCancel ? ErrorCode::kCancelled : ErrorCode::kOperatorFailed;
    if (mishap == Mishap::kNone && rng.one_in(2)) {
      limits.deadline = deadline_in(1e-6 * rng.pick(0, 500));
      wanted = ErrorCode::kTimedOut;
    } else if (mishap == Mishap::kNone) {
      call_elsewhere(std::chrono::microseconds(rng.pick(0, 500)),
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

}  // namespace rondel::stress
