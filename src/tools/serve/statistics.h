// Counters since the server started. They outlive the loading and unloading of versions.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include "tools/serve/options.h"

namespace rondel::serve {

struct VersionStatistics {
  struct Total {
    void add(Clock::duration time) {
      ++count;
      ns += std::chrono::nanoseconds(time).count();
    }

    std::uint64_t count = 0;
    std::uint64_t ns = 0;
  };

  Total success;
  Total failure;
  Total queue;  // Of the successes, as are the next two.
  Total compute;
  std::uint64_t rows = 0;
  std::uint64_t batches = 0;
  std::uint64_t rejections = 0;  // The failures that were for lack of room in the queue.
  Clock::time_point last_success{};
};

struct ModelStatistics {
  static constexpr std::array kBucketSeconds{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
                                             0.05,   0.1,   0.25,   1.0,   5.0};

  std::map<std::string, VersionStatistics> versions;
  // The successes that took up to each bound and more than the one before, then the rest.
  std::array<std::uint64_t, kBucketSeconds.size() + 1> buckets{};
  std::int64_t queued = 0;
  std::int64_t queued_bytes = 0;
  std::uint64_t repeats = 0;
  std::uint64_t expired = 0;
  std::uint64_t store_failures = 0;
  std::int64_t open_sequences = 0;
  std::int64_t open_sockets = 0;
};

}  // namespace rondel::serve
