#include "stress_report.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "json_text.h"
#include "text_files.h"

namespace rondel::cli {
namespace {

std::string_view verdict_on(const stress::ScenarioResult& scenario,
                            const stress::Results& results) {
  if (results.fault && results.fault->scenario == scenario.name) return "failed";
  if (!scenario.skipped.empty()) return "skipped";
  return scenario.cases > 0 ? "passed" : "not reached";
}

}  // namespace

std::string StressReport::table() const {
  std::string text = fmt::format("{:<12}{:>10}{:>12}{:>15}{:>9}\n", "scenario", "cases", "checks",
                                 "tasks", "seconds");
  const auto add = [&](const stress::ScenarioResult& row, std::string_view verdict) {
    text +=
        fmt::format("{:<12}{:>10}{:>12}{:>15}{:>9.1f}  {}{}{}\n", row.name, row.cases, row.checks,
                    row.tasks, row.seconds, verdict, row.skipped.empty() ? "" : ": ", row.skipped);
  };
  for (const stress::ScenarioResult& row : results.scenarios) add(row, verdict_on(row, results));
  add(results.total(), results.fault ? "failed" : results.interrupted ? "interrupted" : "passed");
  text += fmt::format("\nseed {}; mean memory in each quarter, in MiB:", seed);
  for (const std::int64_t bytes : results.resident_bytes) text += fmt::format(" {}", bytes >> 20);
  return text + "\n";
}

std::string StressReport::json() const {
  nlohmann::ordered_json all{{"version", version()},
                             {"seed", seed},
                             {"seconds", results.seconds},
                             {"interrupted", results.interrupted},
                             {"resident_bytes", results.resident_bytes},
                             {"fault", nullptr}};
  if (const auto& fault = results.fault) {
    all["fault"] = {{"scenario", fault->scenario},
                    {"case", fault->case_number},
                    {"cause", fault->cause},
                    {"replay", replay}};
  }
  for (const stress::ScenarioResult& row : results.scenarios) {
    all["scenarios"].push_back({{"name", row.name},
                                {"result", verdict_on(row, results)},
                                {"cases", row.cases},
                                {"checks", row.checks},
                                {"tasks", row.tasks},
                                {"seconds", row.seconds},
                                {"skipped_because", row.skipped}});
  }
  return json_text(all, 2) + "\n";
}

std::string StressReport::junit() const {
  std::vector<stress::ScenarioResult> rows = results.scenarios;
  if (results.fault && results.fault->scenario.empty()) rows.emplace_back();
  std::string cases;
  int skipped = 0;
  for (const stress::ScenarioResult& row : rows) {
    cases += fmt::format(R"(  <testcase classname="rondel.stress" name="{}" time="{:.3f}">)",
                         row.name.empty() ? "whole run" : row.name, row.seconds);
    if (const std::string_view verdict = verdict_on(row, results); verdict == "failed") {
      cases += fmt::format(R"(<failure message="{}">{}</failure>)", xml_text(replay),
                           xml_text(results.fault->cause));
    } else if (verdict != "passed") {
      cases += fmt::format(R"(<skipped message="{}"/>)",
                           xml_text(row.skipped.empty() ? verdict : row.skipped));
      ++skipped;
    }
    cases += fmt::format("<system-out>{} cases, {} checks, {} tasks</system-out></testcase>\n",
                         row.cases, row.checks, row.tasks);
  }
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="rondel stress" tests="{}" failures="{}" errors="0" skipped="{}" time="{:.3f}">
  <properties><property name="seed" value="{}"/></properties>
{}</testsuite>
)",
                     rows.size(), results.fault ? 1 : 0, skipped, results.seconds, seed, cases);
}

}  // namespace rondel::cli
