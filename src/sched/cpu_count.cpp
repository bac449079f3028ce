#include "sched/cpu_count.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <fstream>
#include <limits>
#include <string>
#include <thread>

namespace rondel::sched {
namespace {

// Version 2 writes "quota period" or "max period". Version 1 has two files, and -1 for no quota.
std::optional<int> quota_in(const std::filesystem::path& group) {
  double quota_us = 0;
  double period_us = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota_us >> period_us)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota_us;
    std::ifstream(group / "cpu.cfs_period_us") >> period_us;
  }
  if (quota_us <= 0 || period_us <= 0) return std::nullopt;
  return static_cast<int>(std::ceil(quota_us / period_us));
}

// The files take a quarter of a small model's load, so they are read at most once a second.
int recent_quota() {
  using Clock = std::chrono::steady_clock;
  static constinit std::atomic<int> quota = 0;
  static constinit std::atomic<Clock::time_point> expiry = Clock::time_point::min();
  if (const Clock::time_point now = Clock::now(); now > expiry.load()) {
    quota = cgroup_cpu_quota("/").value_or(std::numeric_limits<int>::max());
    expiry = now + std::chrono::seconds(1);
  }
  return quota;
}

}  // namespace

std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root) {
  std::optional<int> tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line is "id:controllers:path", with no controllers under version 2.
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    const bool version_1 = ("," + controllers + ",").find(",cpu,") != std::string::npos;
    if (!version_1 && !controllers.empty()) continue;
    std::filesystem::path group = root / "sys/fs/cgroup" / (version_1 ? "cpu" : "");
    for (const std::filesystem::path& part : std::filesystem::path(path)) {
      group /= part.relative_path();
      if (const auto quota = quota_in(group))
        tightest = std::min(*quota, tightest.value_or(*quota));
    }
  }
  return tightest;
}

int available_cpus() {
  cpu_set_t mask;
  const int cpus = sched_getaffinity(0, sizeof mask, &mask) == 0
                       ? CPU_COUNT(&mask)
                       : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(cpus, recent_quota()));
}

}  // namespace rondel::sched
