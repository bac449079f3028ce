// The suite's hold on the scheduler: it delays threads at the racy points, counts the tasks, and
// knows the runs in progress.
#pragma once

#include <cstdint>
#include <string>

#include "sched/inspector.h"

namespace rondel::stress {

// Before any thread is started.
void install_inspector();

// Picks where the next case's threads are held up, how often and for how long.
void choose_delays(std::uint64_t seed) noexcept;

// For the rest of the case, every thread is held up at this point.
void delay_always_at(sched::RacyPoint point) noexcept;

[[nodiscard]] std::int64_t tasks_so_far() noexcept;

// The pool, and the queues and counters of every run in progress. Those runs cannot go on.
[[nodiscard]] std::string dump_scheduler();

}  // namespace rondel::stress
