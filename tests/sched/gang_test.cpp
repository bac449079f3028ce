#include "sched/gang.h"

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <numeric>

#include "sched/pool.h"
#include "sched/test_nets.h"

namespace rondel::sched {
namespace {

// Each part reads all of the round before, so any overlap of two rounds changes the sum.
std::uint64_t exchange_for(int parts, Index rounds, bool threaded) {
  std::array<std::vector<std::uint64_t>, 2> rows{std::vector<std::uint64_t>(parts, 1),
                                                 std::vector<std::uint64_t>(parts)};
  const auto body = [&](Index round, int part) {
    const auto& before = rows[round % 2];
    rows[1 - round % 2][part] +=
        std::accumulate(before.begin(), before.end(), std::uint64_t{3}) * (part + 2);
  };
  if (threaded) run_rounds(parts, rounds, body);
  for (Index i = 0; !threaded && i < rounds * parts; ++i)
    body(i / parts, static_cast<int>(i % parts));
  return std::accumulate(rows[rounds % 2].begin(), rows[rounds % 2].end(), std::uint64_t{0});
}

TEST(Gang, RunsEachPartOnceARoundAndRoundsInOrder) {
  for (const int parts : {1, 2, 3, 8}) {
    for (const Index rounds : {0, 1, 2, 3000}) {
      EXPECT_EQ(exchange_for(parts, rounds, true), exchange_for(parts, rounds, false))
          << parts << " by " << rounds;
    }
  }
}

TEST(Gang, PartsRunAtOnce) {
  std::atomic<int> started = 0;
  run_parts(3, [&](int /*part*/) {
    ++started;
    EXPECT_TRUE(eventually([&] { return started == 3; }));
  });
}

TEST(Gang, FinishesWhenEveryWorkerIsBusy) {
  const int workers = std::max(pool_size(), 2);
  std::atomic<int> held = 0;
  std::atomic<bool> released = false;
  const auto hold = [&](int /*seat*/) {
    ++held;
    EXPECT_TRUE(eventually([&] { return released.load(); }));
  };
  Crew hog(workers + 1, hold);
  hog.recruit();
  EXPECT_TRUE(eventually([&] { return held == workers; }));
  EXPECT_EQ(exchange_for(3, 100, true), exchange_for(3, 100, false));
  released = true;
}

}  // namespace
}  // namespace rondel::sched
