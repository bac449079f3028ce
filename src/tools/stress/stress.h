// The stress suite, as the command sees it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rondel/session.h"

namespace rondel::stress {

struct UserModel {
  Model model;
  std::vector<NamedTensors> feeds;  // Each case takes one of these.
  SessionOptions options;           // Apart from the threads, strategy and partition.
};

struct Options {
  double seconds = 60;
  std::uint64_t seed = 0;
  std::vector<std::string> scenarios;  // Empty for all.
  std::optional<std::int64_t> only_case;
  double hang_seconds = 20;
  // Called in the process that runs the cases. If it throws, so does run().
  std::function<UserModel()> load_model;
};

struct ScenarioResult {
  std::string name;
  std::int64_t cases = 0;   // That passed.
  std::int64_t checks = 0;  // Results that were compared with the serial executor's.
  std::int64_t tasks = 0;   // That the threaded executor ran.
  double seconds = 0;
  std::string skipped{};  // Why, if it was.
};

struct Fault {
  std::string scenario;  // Empty if no one case is to blame.
  std::int64_t case_number = 0;
  std::string cause;
};

struct Results {
  std::vector<ScenarioResult> scenarios;
  double seconds = 0;
  std::vector<std::int64_t> resident_bytes;  // The mean in each quarter of the run.
  std::optional<Fault> fault;
  bool interrupted = false;

  [[nodiscard]] ScenarioResult total() const;
};

[[nodiscard]] std::vector<std::string> scenario_names();

// Runs cases until the time is up and each scenario has had one, or until the first fault, SIGINT
// or SIGTERM. They run in a child process, so a crash is a fault like any other. The caller must
// have only one thread. `progress` is called about once a second.
[[nodiscard]] Results run(const Options& options,
                          const std::function<void(const Results&)>& progress);

}  // namespace rondel::stress
