#include <algorithm>

#include "kernels/cpu/thread_pool.h"
#include "kernels/ops/color/color.h"
#include "kernels/ops/color/passes.h"

namespace opwelld::color {
namespace {

template <class T>
void MakeTables(ThreadPool& pool, const Launch& launch) {
  pool.ForEachBand(
      launch.count,
      [&](int item) {
        const Picture<T> picture = PictureOf<T>(launch.items[item]);
        return ThreadPool::Rows{picture.channels, picture.pixels()};
      },
      [&](int item, int begin, int end) {
        const Picture<T> picture = PictureOf<T>(launch.items[item]);
        const int bins = picture.template As<EqualizePass::Params>().bins;
        for (int channel = begin; channel < end; ++channel) {
          std::fill_n(picture.scratch + channel * bins, bins, 0);
          for (int pixel = 0; pixel < picture.pixels(); ++pixel) {
            const int32_t level =
                EqualizePass::LevelOf(picture.in[pixel * picture.channels + channel]);
            ++picture.scratch[channel * bins + std::clamp(level, 0, bins - 1)];
          }
          EqualizePass::MakeTable(picture, channel);
        }
      });
}

}  // namespace

void RunOnCpu(ThreadPool& pool, const Launch& launch) {
  VisitPass(launch, [&]<class Pass, class T>(Pass, T) {
    if constexpr (std::is_same_v<Pass, EqualizePass>) MakeTables<T>(pool, launch);
    pool.ForEachBand(
        launch.count,
        [&](int item) {
          return ThreadPool::Rows{Pass::Count(PictureOf<T>(launch.items[item])), 1};
        },
        [&](int item, int begin, int end) {
          const Picture<T> picture = PictureOf<T>(launch.items[item]);
          for (int i = begin; i < end; ++i) Pass::Apply(picture, i);
        });
  });
}

}  // namespace opwelld::color
