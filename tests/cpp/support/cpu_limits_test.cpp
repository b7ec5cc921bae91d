#include "support/cpu_limits.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <string>
#include <thread>

namespace ly {
namespace {

namespace fs = std::filesystem;

std::optional<int> quota_with(const std::map<std::string, std::string>& files) {
  const fs::path root = fs::temp_directory_path() / ("liangyi-cgroup-" + std::to_string(getpid()));
  for (const auto& [name, text] : files) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  const std::optional<int> quota = cgroup_cpu_quota(root);
  fs::remove_all(root);
  return quota;
}

TEST(CpuLimits, TakesTheTightestAncestorRoundedUp) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/a/b\n"},
                        {"sys/fs/cgroup/a/b/cpu.max", "max 100000\n"},
                        {"sys/fs/cgroup/a/cpu.max", "250000 100000\n"},
                        {"sys/fs/cgroup/cpu.max", "800000 100000\n"}}),
            3);
}

TEST(CpuLimits, ReadsVersionOneInsideAContainer) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/abc\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            2);
}

TEST(CpuLimits, FindsNoneWhereThereIsNone) {
  EXPECT_EQ(quota_with({}), std::nullopt);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "nonsense\n0::/\n"},
                        {"sys/fs/cgroup/cpu.max", "max 100000\n"}}),
            std::nullopt);
}

TEST(CpuLimits, RespectsAffinity) {
  const std::jthread pinned([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(usable_cpus(), 1);
  });
}

}  // namespace
}  // namespace ly
