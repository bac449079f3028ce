#include "sched/cpu_count.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <thread>

namespace rondel::sched {
namespace {

namespace fs = std::filesystem;

std::optional<int> quota_with(const std::map<std::string, std::string>& files) {
  const fs::path root = fs::temp_directory_path() / ("rondel_cgroup_" + std::to_string(getpid()));
  for (const auto& [name, content] : files) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << content << '\n';
  }
  const std::optional<int> quota = cgroup_cpu_quota(root);
  fs::remove_all(root);
  return quota;
}

TEST(CpuCount, ReadsTheTightestQuotaOfEitherVersion) {
  EXPECT_EQ(quota_with({}), std::nullopt);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "max 100000"}}),
            std::nullopt);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/pod/app"},
                        {"sys/fs/cgroup/pod/cpu.max", "250000 100000"},
                        {"sys/fs/cgroup/pod/app/cpu.max", "800000 100000"}}),
            3);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/1"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}),
            1);
}

TEST(CpuCount, FollowsTheAffinityMask) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(available_cpus(), 1);
  }).join();
}

}  // namespace
}  // namespace rondel::sched
