#include "session/watch.h"

#include <algorithm>

#include "base/fail.h"

namespace rondel::runtime {
namespace {

using namespace std::chrono_literals;

// Reading the clock takes as long as a small kernel, so a thread skips more checks for as long as
// they come quickly.
struct Pace {
  static constexpr int kMaxSkipped = 31;
  static constexpr auto kQuick = 200us;

  int skipped = 0;
  int to_skip = 0;
  std::chrono::steady_clock::time_point last_look{};
};

thread_local constinit Pace pace;

}  // namespace

Watch::Watch(const RunOptions& options) : options_(options) {
  if (!options.deadline && !options.stop.stop_possible() && !options.is_interrupted) return;
  context_.interrupter = this;
  caller_ = std::this_thread::get_id();
  last_asked_ = Clock::now();
  look(last_asked_);
}

void Watch::check() const {
  Pace& own = pace;
  if (own.skipped++ < own.to_skip) return;
  const Clock::time_point now = Clock::now();
  const bool quick = now - own.last_look < Pace::kQuick;
  own = {0, quick ? std::min(2 * own.to_skip + 1, Pace::kMaxSkipped) : 0, now};
  look(now);
}

void Watch::look(Clock::time_point now) const {
  if (options_.deadline && now >= *options_.deadline)
    fail(ErrorCode::kTimedOut, "the run passed its deadline");
  bool cancelled = options_.stop.stop_requested();
  if (options_.is_interrupted && std::this_thread::get_id() == caller_ &&
      now - last_asked_ >= 20ms) {
    cancelled |= options_.is_interrupted();
    last_asked_ = Clock::now();
  }
  if (cancelled) fail(ErrorCode::kCancelled, "the run was cancelled");
}

}  // namespace rondel::runtime

std::chrono::steady_clock::time_point rondel::deadline_in(double seconds) {
  if (!(seconds >= 0))
    fail(ErrorCode::kInvalidArgument, "expected a timeout of 0 seconds or more, got {}", seconds);
  constexpr double kLongest = 1e9;  // Over 30 years, and well within the clock's range.
  return std::chrono::steady_clock::now() +
         std::chrono::duration_cast<std::chrono::steady_clock::duration>(
             std::chrono::duration<double>(std::min(seconds, kLongest)));
}
