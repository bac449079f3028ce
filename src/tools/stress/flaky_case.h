// A model whose custom operators go wrong on cue.
#pragma once

#include <atomic>
#include <stop_token>

#include "tools/stress/cases/case.h"
#include "tools/stress/rng.h"

namespace rondel::stress {

enum class Mishap { kNone, kThrow, kThrowOddly, kFailLate, kThrowAndFinishLate, kDrop, kCancel };

// What goes wrong in the next run, and at which call of an operator.
struct Script {
  std::atomic<Mishap> mishap{Mishap::kNone};
  std::atomic<int> calls_left{0};
  std::atomic<int> lateness_us{0};
  std::atomic<int> at_work{0};  // Asynchronous steps.
  std::stop_source source{std::nostopstate};

  Mishap next() {
    // Relaxed: they are set between runs, and must not order the calls within one.
    return calls_left.fetch_sub(1, std::memory_order_relaxed) == 0
               ? mishap.load(std::memory_order_relaxed)
               : Mishap::kNone;
  }
};

struct FlakyCase {
  Case c;
  SessionOptions options;  // With its operators, which refer to the script.
  int calls = 0;           // Of those, in a run.
};

// Layers of a simple recurrence, each with a custom operator inside it or behind it.
[[nodiscard]] FlakyCase flaky_case(Rng& rng, Script& script, bool with_async);

}  // namespace rondel::stress
