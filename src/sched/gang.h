// Dividing one operator's outputs among the pool's workers.
#pragma once

#include "base/function_ref.h"
#include "base/integers.h"
#include "sched/pool.h"

namespace rondel::sched {

// Calls body(round, part) for every part of every round. A round starts when the one before it is
// complete. A part stays with one thread while that keeps up, so its weights stay in one cache,
// and others take it over when that thread is absent or late, so nothing waits for a free core.
// `body` must not throw, and `parts` is from 1 to kMaxThreads.
void run_rounds(int parts, Index rounds, FunctionRef<void(Index, int)> body,
                int max_threads = kMaxThreads) noexcept;

// One round.
template <class Body>
void run_parts(int parts, const Body& body, int max_threads = kMaxThreads) noexcept {
  if (parts == 1) return body(0);
  run_rounds(
      parts, 1, [&](Index /*round*/, int part) { body(part); }, max_threads);
}

}  // namespace rondel::sched
