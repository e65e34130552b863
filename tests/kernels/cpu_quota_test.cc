#include "kernels/cpu/cpu_quota.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include <gtest/gtest.h>

namespace opwelld {
namespace {

class CpuQuotaTest : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(folder_); }

  void Write(const std::string& name, const std::string& text) {
    std::filesystem::create_directories((folder_ / name).parent_path());
    std::ofstream(folder_ / name) << text;
  }
  std::optional<int64_t> QuotaIn(const std::string& memberships) {
    Write("memberships", memberships);
    return CpuQuota(folder_ / "memberships", folder_);
  }

 private:
  const std::filesystem::path folder_ = testing::TempDir() + "groups-" + std::to_string(getpid());
};

TEST_F(CpuQuotaTest, IsTheTightestOfAServiceAndItsSlices) {
  Write("system.slice/opwelld.service/cpu.max", "max 100000\n");
  EXPECT_EQ(QuotaIn("0::/system.slice/opwelld.service\n"), std::nullopt);
  Write("system.slice/opwelld.service/cpu.max", "450000 100000\n");
  EXPECT_EQ(QuotaIn("0::/system.slice/opwelld.service\n"), 5);
  Write("system.slice/cpu.max", "200000 100000\n");
  EXPECT_EQ(QuotaIn("0::/system.slice/opwelld.service\n"), 2);
}

TEST_F(CpuQuotaTest, IsTheRootsInAContainer) {
  Write("cpu.max", "300000 100000\n");
  EXPECT_EQ(QuotaIn("0::/\n"), 3);
}

TEST_F(CpuQuotaTest, ReadsVersionOne) {
  Write("cpu/other/cpu.cfs_quota_us", "100000\n");
  Write("cpu/other/cpu.cfs_period_us", "100000\n");
  Write("cpu/cpu.cfs_quota_us", "400000\n");
  Write("cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(QuotaIn("5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n"), 4);
}

}  // namespace
}  // namespace opwelld
