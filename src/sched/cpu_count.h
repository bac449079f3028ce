#pragma once

#include <filesystem>
#include <optional>

namespace rondel::sched {

// The cores that this process may keep busy: its affinity mask, capped by its cgroup's CPU quota.
[[nodiscard]] int available_cpus();

// The tightest quota, in cores rounded up, of the process's cgroup and those above it. `root`
// stands for "/".
[[nodiscard]] std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root);

}  // namespace rondel::sched
