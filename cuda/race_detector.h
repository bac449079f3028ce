#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "base/integers.h"

namespace rondel::cuda {

// A vector clock: for each stream, how much of its work is known to have finished.
class Clock {
 public:
  [[nodiscard]] Index at(int stream) const noexcept {
    return stream < std::ssize(times_) ? times_[stream] : 0;
  }
  void tick(int stream);
  void merge(const Clock& other);

 private:
  std::vector<Index> times_;
};

struct Touch {
  const std::byte* data = nullptr;
  Index bytes = 0;
  bool writes = false;
};

// Finds every pair of accesses to one byte, at least one of them a write, that no chain of events
// orders. That does not depend on the order in which they happen to run.
class RaceDetector {
 public:
  void add(std::span<const std::byte> allocation, bool read_only);
  void remove(const std::byte* allocation);

  // Whether the bytes are within one allocation that allows the access.
  [[nodiscard]] bool is_allocated(const Touch& touch) const;

  // Call it in the order in which work is enqueued. Throws Error for a race, or unless the bytes
  // are allocated.
  void check(const Touch& touch, int stream, const Clock& clock);

 private:
  struct Stamp {
    int stream = 0;
    Index time = 0;
  };
  struct History {
    Stamp write{};
    std::vector<Stamp> reads{};  // Since the write: each stream's latest.
  };
  struct Allocation {
    Index bytes = 0;
    bool read_only = false;
    std::map<Index, History> runs{{0, {}}};  // Each reaches to the next.
  };

  std::map<const std::byte*, Allocation> allocations_;
};

}  // namespace rondel::cuda
