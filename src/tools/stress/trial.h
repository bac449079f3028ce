// What a scenario is given for one case.
#pragma once

#include <atomic>
#include <functional>
#include <stdexcept>
#include <string>

#include "tools/stress/rng.h"
#include "tools/stress/stress.h"

namespace rondel::stress {

// Not an Error, so that a scenario that expects those cannot swallow it.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The scenario cannot run on this machine.
class Skip : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Trial {
 public:
  Trial(std::int64_t case_number, std::uint64_t seed, const UserModel* model,
        std::atomic<std::int64_t>& checks) noexcept
      : number(case_number), rng(seed), user_model(model), checks_(checks) {}

  // Any thread may call these. They throw Failure.
  void expect_same(bool same, std::string_view what) const;
  void expect_same(const std::vector<Tensor>& got, const std::vector<Tensor>& serial,
                   std::string_view what) const;
  void expect_same(const NamedTensors& got, const NamedTensors& serial,
                   std::string_view what) const;

  // Calls `work` on that many new threads at once, and throws the first exception among them.
  void on_threads(int count, const std::function<void(Rng&)>& work);

  const std::int64_t number;
  Rng rng;
  const UserModel* const user_model;

 private:
  std::atomic<std::int64_t>& checks_;
};

// Any strategy but the serial one, any partition, and 1 to 64 threads.
[[nodiscard]] SessionOptions random_options(Rng& rng, SessionOptions options = {});
[[nodiscard]] SessionOptions serial_options(SessionOptions options = {});
[[nodiscard]] std::string describe(const SessionOptions& options);

// Any count from 1 to 64, but mostly a small one.
[[nodiscard]] int random_threads(Rng& rng);

}  // namespace rondel::stress
