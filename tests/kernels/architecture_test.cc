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

}  // namespace
}  // namespace opwelld
