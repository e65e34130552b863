#include "codecs/cielab.h"

#ifdef OPWELL_HAS_LCMS
#include <lcms2.h>
#endif

#include <memory>
#include <new>

#include "common/status.h"

namespace opwell::codecs {

#ifdef OPWELL_HAS_LCMS

namespace {

cmsHTRANSFORM NewTransform() {
  using Profile = std::unique_ptr<void, decltype(&cmsCloseProfile)>;
  const Profile lab(cmsCreateLab2Profile(nullptr), cmsCloseProfile);
  const Profile rgb(cmsCreate_sRGBProfile(), cmsCloseProfile);
  if (lab == nullptr || rgb == nullptr) throw std::bad_alloc();
  cmsHTRANSFORM transform =
      cmsCreateTransform(lab.get(), TYPE_LabV2_8, rgb.get(), TYPE_RGB_8, INTENT_PERCEPTUAL, 0);
  if (transform == nullptr) throw std::bad_alloc();
  return transform;
}

}  // namespace

absl::Status CheckCielabIsSupported() { return absl::OkStatus(); }

void CielabToRgb(std::span<uint8_t> samples) {
  // Its table takes milliseconds to compute, and threads may share it.
  static cmsHTRANSFORM transform = NewTransform();
  // Little CMS takes a* and b* with an offset of 128.
  for (size_t i = 0; i < samples.size(); i += 3) {
    samples[i + 1] ^= 128;
    samples[i + 2] ^= 128;
  }
  cmsDoTransform(transform, samples.data(), samples.data(), samples.size() / 3);
}

#else

absl::Status CheckCielabIsSupported() {
  return Invalid("its colours are CIELAB, and Opwell was built without liblcms2");
}

void CielabToRgb(std::span<uint8_t> /*samples*/) {}

#endif

}  // namespace opwell::codecs
