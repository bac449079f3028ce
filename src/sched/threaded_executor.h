#pragma once

#include "sched/serial_executor.h"

namespace rondel::sched {

// Expands a schedule over time into tasks, and runs them on up to `threads` threads: the caller and
// the pool's workers. If an operator fails, this throws the first such error once no operator is at
// work any more, and the next run is unaffected.
void run_threaded(const Run& run, int threads);

}  // namespace rondel::sched
