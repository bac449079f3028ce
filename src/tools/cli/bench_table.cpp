#include <fmt/format.h>

#include "bench_results.h"

namespace rondel::cli {
namespace {

constexpr std::size_t kListedOperators = 10;

std::string row_text(const BenchCase& results, const BenchRow& row) {
  const Profile& profile = row.profile;
  const NetReport& net = row.main_net();
  std::string plan = net.strategy.substr(0, net.strategy.find(','));
  if (net.steps > 1)
    plan +=
        fmt::format(", {} x {} tasks", net.chains.size(), (net.steps - 1) / net.block_steps + 1);
  if (profile.threads < row.threads) plan += fmt::format(", on {} threads", profile.threads);
  return fmt::format("{:10}{:10}{:7}{:12.1f}{:>12}{:9.2f}{:7.2f}{:12.1f}{:12.1f}  {}\n",
                     row.strategy, row.partition, row.threads, row.time_ns() / 1e3,
                     profile.is_simulated ? "simulated" : fmt::format("{:.1f}", row.p99_ns / 1e3),
                     results.speed_up(row), row.best_speed_up(), profile.work_ns / 1e3,
                     profile.critical_path_ns / 1e3, plan);
}

std::string totals_text(const std::vector<OperatorTotal>& totals, double all_ns, bool quoted) {
  std::string text;
  for (std::size_t i = 0; i < std::min(totals.size(), kListedOperators); ++i) {
    const auto& [name, calls, total_ns] = totals[i];
    text += fmt::format("{:6.1f}%{:12.1f} us{:9} calls  {}\n", 100 * total_ns / all_ns,
                        total_ns / 1e3, calls, quoted ? fmt::format("{:?}", name) : name);
  }
  if (totals.size() > kListedOperators)
    text += fmt::format("and {} more, which --json lists\n", totals.size() - kListedOperators);
  return text;
}

}  // namespace

std::string bench_table(const BenchCase& results) {
  std::string text =
      fmt::format("\ninputs: {}\n{:10}{:10}{:>7}{:>12}{:>12}{:>9}{:>7}{:>12}{:>12}  plan\n",
                  results.inputs, "strategy", "partition", "threads", "p50 us", "p99 us",
                  "speed-up", "best", "work us", "path us");
  for (const BenchRow& row : results.rows) text += row_text(results, row);

  const Profile& profile = results.featured().profile;
  const std::vector<OperatorTotal> operators = operator_totals(profile);
  double all_ns = 1;
  for (const OperatorTotal& total : operators) all_ns += total.total_ns;
  text += "\ntime by operator, on one thread\n" + totals_text(operators, all_ns, false);
  if (const auto components = component_totals(profile); !components.empty())
    text += "\nby component\n" + totals_text(components, all_ns, true);
  return text;
}

}  // namespace rondel::cli
