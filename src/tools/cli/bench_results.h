// What `rondel bench` measured, and the forms in which it is written.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rondel/profile.h"

namespace rondel::cli {

// One way to run one set of inputs.
struct BenchRow {
  std::string strategy;
  std::string partition;
  int threads = 1;        // As asked for. The profile has those that were used.
  std::int64_t runs = 0;  // With the latencies, unset if the profile is simulated.
  double p50_ns = 0;
  double p99_ns = 0;
  Profile profile{};

  [[nodiscard]] double time_ns() const noexcept {
    return profile.is_simulated ? profile.run_ns : p50_ns;
  }
  // Over the same tasks on one thread.
  [[nodiscard]] double best_speed_up() const noexcept {
    return std::min<double>(profile.threads,
                            profile.work_ns / std::max(profile.critical_path_ns, 1.0));
  }
  // The net with the most work.
  [[nodiscard]] const NetReport& main_net() const;
};

// One set of inputs.
struct BenchCase {
  std::optional<std::int64_t> steps;  // Unset where the model or a file fixes it.
  std::optional<std::int64_t> batch;
  std::string inputs;        // Their names and types.
  double one_thread_ns = 0;  // The median, under the best plan for one thread.
  std::vector<BenchRow> rows{};

  [[nodiscard]] double speed_up(const BenchRow& row) const noexcept {
    return one_thread_ns / std::max(row.time_ns(), 1.0);
  }
  // The row that is traced and drawn: the first with the most threads.
  [[nodiscard]] const BenchRow& featured() const {
    return *std::ranges::max_element(rows, {}, [](const BenchRow& r) { return r.profile.threads; });
  }
};

struct BenchResults {
  std::string model;
  std::string instruction_set;
  std::string precision;
  int cores = 1;
  std::vector<BenchCase> cases{};
};

// A profile's operators, those of one name together, the slowest first.
struct OperatorTotal {
  std::string name;
  std::int64_t calls = 0;
  double total_ns = 0;
};
[[nodiscard]] std::vector<OperatorTotal> operator_totals(const Profile& profile);
// The same for each path of components that annotations give, and for each of its parents.
[[nodiscard]] std::vector<OperatorTotal> component_totals(const Profile& profile);
// For each net and chain, the name of its slowest operator.
[[nodiscard]] std::vector<std::vector<std::string>> chain_names(const Profile& profile);

[[nodiscard]] std::string bench_table(const BenchCase& results);
[[nodiscard]] std::string bench_json(const BenchResults& results);
// In the Trace Event format, which Perfetto opens.
[[nodiscard]] std::string bench_trace(const Profile& profile);
[[nodiscard]] std::string bench_plot(const std::string& model, const BenchCase& results);

}  // namespace rondel::cli
