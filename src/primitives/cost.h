// Rough times on one core. They only have to rank plans, and never change a result.
#pragma once

#include <algorithm>

#include "base/integers.h"
#include "kernels/kernels.h"

namespace rondel::ops::cost {

// A nominal core has two vector FMAs a cycle at 3 GHz, and gains less from AVX-512 than its width
// suggests.
[[nodiscard]] constexpr double nominal_multiply_add_ns(Index count, Index lanes) noexcept {
  return static_cast<double>(count) / (6.0 * static_cast<double>(std::min<Index>(lanes, 10)));
}
[[nodiscard]] constexpr double nominal_stream_ns(Index bytes) noexcept {
  return static_cast<double>(bytes) / 70;
}

// This machine's cores. Speeds are multiples of the nominal core's.
struct Machine {
  double arithmetic_speed = 1;
  double l2_speed = 1;
  Index l2_bytes = Index{512} * 1024;
};

// Measured at the first call.
[[nodiscard]] const Machine& machine() noexcept;

[[nodiscard]] inline double multiply_add_ns(Index count, Index lanes) noexcept {
  return nominal_multiply_add_ns(count, lanes) / machine().arithmetic_speed;
}

// An 8-bit product does twice as much in a cycle.
[[nodiscard]] inline double product_ns(Index count, Index lanes,
                                       kernels::Precision precision) noexcept {
  return multiply_add_ns(count, lanes) / (rounds_rows(precision) ? 2 : 1);
}

// Reading from L2, or what does not fit there from L3.
[[nodiscard]] inline double stream_ns(Index bytes) noexcept {
  const Machine& own = machine();
  const Index near = std::min(bytes, own.l2_bytes);
  return nominal_stream_ns(near) / own.l2_speed + nominal_stream_ns(bytes - near);
}

// A pass over elements that takes about `operations` vector instructions for each.
[[nodiscard]] inline double map_ns(Index elements, Index operations = 3) noexcept {
  return 10 + static_cast<double>(elements * operations) / (48 * machine().arithmetic_speed);
}

inline constexpr double kHandOverNs =
    600;  // A task on another core: the queue, and its first misses.
inline constexpr double kMeetingNs =
    350;  // A step's results passing between the threads that share it.
inline constexpr double kWakeNs = 4000;  // Starting and ending a run on several threads.

// The least work worth a thread of its own. Bringing in a helper and its data takes about 1 µs, but
// several between cores that share no cache, as a virtual machine's may not.
inline constexpr double kMinPartNs = 5000;
// The same for each step of a cell, whose helpers stay from one step to the next.
inline constexpr double kMinRoundNs = 800;

[[nodiscard]] constexpr int parts_for(double total_ns, Index most,
                                      double least_ns = kMinPartNs) noexcept {
  return static_cast<int>(std::max(1.0, std::min(total_ns / least_ns, static_cast<double>(most))));
}

// Long work is cut into more pieces than it has threads, so that a thread on a faster core takes
// more of them. Shorter work is not, since each thread's share of its weights stays in its cache.
[[nodiscard]] constexpr int pieces_for(double total_ns, int threads, Index most) noexcept {
  constexpr double kMinPieceNs = 25'000;
  const int each = parts_for(total_ns / threads, std::min<Index>(6, most / threads), kMinPieceNs);
  return threads == 1 ? 1 : threads * each;
}

}  // namespace rondel::ops::cost
