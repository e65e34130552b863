#include "kernels/gpu/architecture.h"

#include "kernels/gpu/gpu_device.h"
#include "tests/support/status_matchers.h"

namespace opwelld {
namespace {

TEST(Architecture, FeatureSuffixesInEverySpelling) {
  for (const char* card :
       {"gfx908", "gfx908:sramecc+:xnack-", "gfx908:sram-ecc+:xnack-", "gfx908+sram-ecc"}) {
    EXPECT_TRUE(HasCodeFor("gfx90a,gfx908", card)) << card;
    EXPECT_FALSE(HasCodeFor("gfx90,gfx90a", card)) << card;
    EXPECT_FALSE(HasCodeFor("gfx908:xnack+", card)) << card;
  }
  EXPECT_TRUE(HasCodeFor("gfx908:sramecc+", "gfx908+sram-ecc"));
}

TEST(Architecture, GenericCodeRunsOnItsFamilyAlone) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> families = {
      {"gfx9-generic", {"gfx900", "gfx906:sramecc+:xnack-", "gfx90c"}},
      {"gfx9-4-generic", {"gfx942:sramecc+:xnack-", "gfx950"}},
      {"gfx10-1-generic", {"gfx1010", "gfx1012"}},
      {"gfx10-3-generic", {"gfx1030", "gfx1036"}},
      {"gfx11-generic", {"gfx1100", "gfx1103", "gfx1151"}},
      {"gfx12-generic", {"gfx1200", "gfx1201"}},
      {"gfx12-5-generic", {"gfx1250"}},
      {"none", {"gfx908", "gfx90a", "gfx1170", "gfx11000"}}};
  for (const auto& [family, cards] : families) {
    for (const std::string& card : cards) {
      for (const auto& [target, unused] : families) {
        EXPECT_EQ(HasCodeFor(target, card), target == family && target != "none") << card << target;
      }
      EXPECT_TRUE(HasCodeFor("amdgcnspirv", card)) << card;
    }
  }
  EXPECT_TRUE(HasCodeFor("gfx9-4-generic:xnack-", "gfx942:sramecc+:xnack-"));
  EXPECT_FALSE(HasCodeFor("gfx9-4-generic:xnack+", "gfx942:sramecc+:xnack-"));
}

TEST(Architecture, ACardWithNoCodeIsNeverOpened) {
  const GpuModule module{.architectures = "gfx908,gfx90a",
                         .architecture_option = "THE_OPTION",
                         .count_devices = [](int* count) { return *count = 1, 0; },
                         .describe =
                             [](int, GpuDescription* card) {
                               *card = {"MI300X", "gfx942:sramecc+:xnack-"};
                               return 0;
                             }};
  EXPECT_TRUE(Fails(OpenGpuDevices(module, "hip", {}, 0), absl::StatusCode::kFailedPrecondition,
                    "built for gfx908,gfx90a; add this card to the CMake option THE_OPTION"));
}

TEST(Architecture, AFullCardIsNotSaidToLackCode) {
  const GpuModule module{.architectures = "",
                         .architecture_option = "THE_OPTION",
                         .error_text = [](int) { return "out of memory"; },
                         .count_devices = [](int* count) { return *count = 1, 0; },
                         .describe =
                             [](int, GpuDescription* card) {
                               *card = {"H100", "sm_90"};
                               return 0;
                             },
                         .open = [](int) { return 2; }};
  EXPECT_EQ(OpenGpuDevices(module, "cuda", {}, 0).status(),
            absl::ResourceExhaustedError("cannot use cuda:0 (H100, sm_90): out of memory"));
}

}  // namespace
}  // namespace opwelld
