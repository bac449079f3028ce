#include "tools/stress/trial.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <future>

#include "sched/pool.h"

namespace rondel::stress {
namespace {

bool same_bits(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         std::ranges::equal(a.bytes(), b.bytes());
}

}  // namespace

void Trial::expect_same(bool same, std::string_view what) const {
  if (!same) throw Failure(fmt::format("{}: the result is not the serial executor's", what));
  checks_.fetch_add(1, std::memory_order_relaxed);  // Relaxed: only a count.
}

void Trial::expect_same(const std::vector<Tensor>& got, const std::vector<Tensor>& serial,
                        std::string_view what) const {
  expect_same(std::ranges::equal(got, serial, same_bits), what);
}

void Trial::expect_same(const NamedTensors& got, const NamedTensors& serial,
                        std::string_view what) const {
  const auto same = [](const auto& a, const auto& b) {
    return a.first == b.first && same_bits(a.second, b.second);
  };
  expect_same(std::ranges::equal(got, serial, same), what);
}

void Trial::on_threads(int count, const std::function<void(Rng&)>& work) {
  std::vector<std::future<void>> threads;
  while (std::ssize(threads) < count) {
    threads.push_back(
        std::async(std::launch::async, [&work, own = Rng(rng.next())]() mutable { work(own); }));
  }
  for (std::future<void>& thread : threads) thread.get();
}

int random_threads(Rng& rng) { return rng.pick(1, rng.among({3, 3, 8, sched::kMaxThreads})); }

SessionOptions random_options(Rng& rng, SessionOptions options) {
  options.threads = random_threads(rng);
  options.strategy =
      rng.among({Strategy::kAuto, Strategy::kWavefront, Strategy::kWavefront, Strategy::kSharded});
  options.partition =
      rng.among({Partition::kChains, Partition::kGroups, Partition::kSingleOperators});
  return options;
}

SessionOptions serial_options(SessionOptions options) {
  options.strategy = Strategy::kSerial;
  return options;
}

std::string describe(const SessionOptions& options) {
  constexpr std::array kStrategies{"auto", "serial", "wavefront", "sharded"};
  constexpr std::array kPartitions{"chains", "groups", "single"};
  return fmt::format("{} threads, strategy {}, partition {}", options.threads,
                     kStrategies.at(static_cast<int>(options.strategy)),
                     kPartitions.at(static_cast<int>(options.partition)));
}

}  // namespace rondel::stress
