#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "bench_results.h"
#include "json_text.h"

namespace rondel::cli {
namespace {

using Json = nlohmann::ordered_json;

Json totals_json(const std::vector<OperatorTotal>& totals) {
  Json list = Json::array();
  for (const OperatorTotal& total : totals)
    list.push_back({{"name", total.name}, {"calls", total.calls}, {"us", total.total_ns / 1e3}});
  return list;
}

Json row_json(const BenchCase& results, const BenchRow& row) {
  const Profile& profile = row.profile;
  Json json;
  json["strategy"] = row.strategy;
  json["partition"] = row.partition;
  json["threads"] = row.threads;
  json["threads_used"] = profile.threads;
  json["simulated"] = profile.is_simulated;
  if (profile.is_simulated) {
    json["simulated_us"] = profile.run_ns / 1e3;
  } else {
    json["runs"] = row.runs;
    json["p50_us"] = row.p50_ns / 1e3;
    json["p99_us"] = row.p99_ns / 1e3;
  }
  json["speed_up"] = results.speed_up(row);
  json["best_speed_up"] = row.best_speed_up();
  json["work_us"] = profile.work_ns / 1e3;
  json["critical_path_us"] = profile.critical_path_ns / 1e3;
  json["plan"] = row.main_net().strategy;
  json["chains"] = row.main_net().chains.size();
  json["block_steps"] = row.main_net().block_steps;
  json["operators"] = totals_json(operator_totals(profile));
  json["components"] = totals_json(component_totals(profile));
  return json;
}

}  // namespace

std::string bench_json(const BenchResults& results) {
  Json json;
  json["model"] = results.model;
  json["instruction_set"] = results.instruction_set;
  json["precision"] = results.precision;
  json["cores"] = results.cores;
  for (const BenchCase& one : results.cases) {
    Json& own = json["cases"].emplace_back();
    own["steps"] = one.steps ? Json(*one.steps) : Json();
    own["batch"] = one.batch ? Json(*one.batch) : Json();
    own["inputs"] = one.inputs;
    own["one_thread_us"] = one.one_thread_ns / 1e3;
    for (const BenchRow& row : one.rows) own["rows"].push_back(row_json(one, row));
  }
  return json_text(json, 1) + "\n";
}

std::string bench_trace(const Profile& profile) {
  // An event at a time, since a tree of them all would take many times the memory.
  std::string events;
  const auto add = [&](Json event) {
    event["pid"] = 1;
    events += (events.empty() ? "" : ",\n") + json_text(event);
  };
  add({{"ph", "M"},
       {"name", "process_name"},
       {"args", {{"name", profile.is_simulated ? "rondel, simulated" : "rondel"}}}});
  const auto names = chain_names(profile);
  std::set<int> threads;
  for (const TaskTime& task : profile.tasks) {
    if (threads.insert(task.thread).second) {
      add({{"ph", "M"},
           {"name", "thread_name"},
           {"tid", task.thread},
           {"args", {{"name", fmt::format("thread {}", task.thread)}}}});
    }
    const NetReport& net = profile.plan.nets[task.net];
    const std::string name = task.op >= 0 ? net.operators[task.op].name
                             : net.steps > 1
                                 ? names[task.net][task.chain]
                                 : fmt::format("net {}, chain {}", task.net, task.chain);
    add({{"ph", "X"},
         {"cat", task.op < 0 ? "task" : "operator"},
         {"name", name},
         {"tid", task.thread},
         {"ts", task.start_ns / 1e3},
         {"dur", task.duration_ns / 1e3},
         {"args",
          {{"net", task.net},
           {"chain", task.chain},
           {"first_step", task.first_step},
           {"steps", task.steps},
           {"kernel_threads", net.kernel_threads}}}});
  }
  return "{\"displayTimeUnit\": \"ns\", \"traceEvents\": [\n" + events + "\n]}\n";
}

}  // namespace rondel::cli
