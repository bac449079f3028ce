#include "bench_results.h"

#include <functional>
#include <map>

namespace rondel::cli {
namespace {

template <class Names>
std::vector<OperatorTotal> totals_by(const Profile& profile, const Names& names_of) {
  std::map<std::string, OperatorTotal> by_name;
  for (const OperatorTime& time : profile.operators) {
    for (const std::string& name : names_of(profile.plan.nets[time.net].operators[time.op])) {
      OperatorTotal& total = by_name[name];
      total = {name, total.calls + time.calls, total.total_ns + time.total_ns};
    }
  }
  std::vector<OperatorTotal> totals;
  totals.reserve(by_name.size());
  for (const auto& entry : by_name) totals.push_back(entry.second);
  std::ranges::sort(totals, std::greater{}, &OperatorTotal::total_ns);
  return totals;
}

}  // namespace

const NetReport& BenchRow::main_net() const {
  std::vector<double> work_ns(profile.plan.nets.size());
  for (const OperatorTime& time : profile.operators) work_ns[time.net] += time.total_ns;
  return profile.plan.nets[std::ranges::max_element(work_ns) - work_ns.begin()];
}

std::vector<OperatorTotal> operator_totals(const Profile& profile) {
  std::vector<OperatorTotal> totals =
      totals_by(profile, [](const OperatorReport& op) { return std::vector{op.name}; });
  if (profile.probes_ns > 0) {
    const auto place = std::ranges::lower_bound(totals, profile.probes_ns, std::greater{},
                                                &OperatorTotal::total_ns);
    totals.insert(place,
                  {"shapes, branches and Loops that depend on values", 1, profile.probes_ns});
  }
  return totals;
}

std::vector<OperatorTotal> component_totals(const Profile& profile) {
  return totals_by(profile, [](const OperatorReport& op) {
    std::vector<std::string> paths;
    for (const std::string& level : op.annotation.components)
      paths.push_back(paths.empty() ? level : paths.back() + "/" + level);
    return paths;
  });
}

std::vector<std::vector<std::string>> chain_names(const Profile& profile) {
  std::map<std::pair<int, int>, double> times;
  for (const OperatorTime& time : profile.operators) times[{time.net, time.op}] = time.total_ns;
  std::vector<std::vector<std::string>> names;
  for (const NetReport& net : profile.plan.nets) {
    const auto time_of = [&, index = static_cast<int>(names.size())](int op) {
      return times[{index, op}];
    };
    std::vector<std::string>& own = names.emplace_back();
    for (const ChainReport& chain : net.chains)
      own.push_back(net.operators[*std::ranges::max_element(chain.operators, {}, time_of)].name);
  }
  return names;
}

}  // namespace rondel::cli
