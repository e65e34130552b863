// An image is reduced to bit masks, for words of 32 pixels of a row, and a run also ends where its
// word does. Tiles are resolved in shared memory and joined along their edges. The roots are then
// counted with a prefix sum, which needs no sort and no wait for the host.
#include <vector>

#include "kernels/gpu/launcher.cuh"
#include "kernels/ops/components/params.h"
#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::components {
namespace {

constexpr int kBits = gpu::kGroupLanes;
constexpr int kThreads = 256;
// A thread takes a word. A tile has this many in a row, and kBits rows.
constexpr int kTileWords = kThreads / kBits;

// A bit for each pixel.
struct alignas(16) Word {
  uint32_t foreground, starts, joins_up, joins_left;

  // Among the word's runs, that of the foreground pixel `x`.
  OPWELL_DEVICE int RunAt(int x) const { return __popc(starts << (kBits - 1 - x)) - 1; }
};

// What takes the place of a word's joins, once they have been made.
struct alignas(8) Tally {
  // A bit for each run that is a root, and the roots before the word in its chunk of kThreads
  // words.
  uint32_t roots, before;
};

// A run's number is its word's and then its own within the word. Most words have few runs, so the
// parents of all the first runs lie together, then those of the second runs, and so on.
template <class Parent>
struct Parents {
  Parent* first;
  int words, run_bits;

  OPWELL_DEVICE int Run(int word, int within) const { return word << run_bits | within; }
  OPWELL_DEVICE int WordOf(int run) const { return run >> run_bits; }
  OPWELL_DEVICE int Within(int run) const { return run & ((1 << run_bits) - 1); }
  OPWELL_DEVICE Parent& operator[](int run) const {
    return first[Within(run) * words + WordOf(run)];
  }
};

struct Forest : Image {
  gpu::Divider words_across;
  int word_count, run_bits;

  explicit Forest(const Image& image)
      : Image(image),
        words_across(std::max((width + kBits - 1) / kBits, 1)),
        word_count(height * ((width + kBits - 1) / kBits)),
        run_bits(0) {
    while (1 << run_bits < std::min(width, kBits)) ++run_bits;
  }

  OPWELL_DEVICE int across() const { return static_cast<int>(words_across.divisor()); }
  OPWELL_DEVICE int chunks() const { return (word_count + kThreads - 1) / kThreads; }

  OPWELL_DEVICE Word* words() const { return gpu::AsGlobal(static_cast<Word*>(scratch)); }
  OPWELL_DEVICE Tally& tally(int word) const { return reinterpret_cast<Tally*>(words() + word)[1]; }
  // The roots in each chunk, and later those before it.
  OPWELL_DEVICE int32_t* of_chunk() const {
    return reinterpret_cast<int32_t*>(words() + word_count);
  }
  template <class Parent = int32_t>
  OPWELL_DEVICE Parents<Parent> parents() const {
    return {of_chunk() + chunks(), word_count, run_bits};
  }
};

using Items = const gpu::Tiled<Forest>* __restrict__;
using SharedParents = Parents<volatile int32_t>;

// Only a root is ever linked, and always to an earlier one.
OPWELL_DEVICE void Unite(const SharedParents& parents, int a, int b) {
  while (true) {
    a = FindRoot(parents, a);
    b = FindRoot(parents, b);
    const int later = max(a, b);
    if (a == b || atomicCAS(const_cast<int32_t*>(&parents[later]), later, min(a, b)) == later)
      return;
  }
}

// Two runs need joining only where they first overlap. A caller can change an image in a device
// region between two reads of a pixel, and even then only runs that exist are joined.
OPWELL_DEVICE uint32_t LinksUp(const Word& own, const Word& above) {
  return own.joins_up & own.foreground & above.foreground & (own.starts | above.starts);
}
OPWELL_DEVICE bool LinksLeft(const Word& own, const Word& left) {
  return (own.joins_left & own.foreground & left.foreground >> (kBits - 1)) != 0;
}

// By a group, for the column of words in which a lane has pixel `x`. A lane gets the word of a row.
template <class Bits>
OPWELL_DEVICE Word ReadWords(const Image& image, int top, int x) {
  constexpr int kAtOnce = 8;
  const int lane = threadIdx.x % kBits, rows = min(kBits, image.height - top);
  const Params params = image.params;
  const auto* column = static_cast<const Bits*>(image.in) + min(x, image.width - 1);
  const auto load = [&](int row, int back) {
    return gpu::LoadReadOnly(column + (row * image.width - back));
  };
  const bool inside = x<image.width, has_left = x> 0 && inside;
  Word word{};
  Bits above = top > 0 ? load(top - 1, 0) : Bits{};
#pragma unroll 1
  for (int first = 0; first < rows; first += kAtOnce) {
    Bits pixels[kAtOnce], lefts[kAtOnce];
    OPWELL_UNROLL
    for (int r = 0; r < kAtOnce; ++r) {
      const bool exists = first + r < rows;
      pixels[r] = exists && inside ? load(top + first + r, 0) : Bits{};
      lefts[r] = exists && has_left ? load(top + first + r, 1) : Bits{};
    }
    OPWELL_UNROLL
    for (int r = 0; r < kAtOnce; ++r) {
      const Word own{gpu::GroupBallot(params.IsForeground(pixels[r])), 0,
                     gpu::GroupBallot(params.Joins(pixels[r], above)),
                     gpu::GroupBallot(params.Joins(pixels[r], lefts[r]))};
      if (lane == first + r) word = own;
      above = pixels[r];
    }
  }
  word.starts = word.foreground & ~(word.joins_left & word.foreground << 1);
  return word;
}

template <class Bits>
__global__ void __launch_bounds__(kThreads) ResolveTiles(Items items) {
  __shared__ Word words[kThreads];
  __shared__ int32_t storage[kThreads * kBits];
  const auto tile = gpu::TileOfBlock(items);
  const Forest forest = tile.work;
  const int left = tile.x * kTileWords, top = tile.y * kBits;
  if (top >= forest.height) return;
  const int own = static_cast<int>(threadIdx.x), group = own / kBits, lane = own % kBits;
  words[lane * kTileWords + group] =
      left + group < forest.across() ? ReadWords<Bits>(forest, top, (left + group) * kBits + lane)
                                     : Word{};
  __syncthreads();

  const SharedParents parents{storage, kThreads, 5};
  const Word word = words[own];
  const int runs = __popc(word.starts);
  for (int k = 0; k < runs; ++k) parents[parents.Run(own, k)] = parents.Run(own, k);
  __syncthreads();
  if (own >= kTileWords) {
    const Word above = words[own - kTileWords];
    for (uint32_t links = LinksUp(word, above); links != 0; links &= links - 1) {
      const int x = LowestBit(links);
      Unite(parents, parents.Run(own, word.RunAt(x)),
            parents.Run(own - kTileWords, above.RunAt(x)));
    }
  }
  if (own % kTileWords > 0 && LinksLeft(word, words[own - 1])) {
    Unite(parents, parents.Run(own, 0), parents.Run(own - 1, words[own - 1].RunAt(kBits - 1)));
  }
  __syncthreads();

  if (left + own % kTileWords >= forest.across() || top + own / kTileWords >= forest.height) return;
  const auto in_image = [&](int in_tile) {
    return (top + in_tile / kTileWords) * forest.across() + left + in_tile % kTileWords;
  };
  const Parents<int32_t> global = forest.parents();
  forest.words()[in_image(own)] = word;
  for (int k = 0; k < runs; ++k) {
    const int root = FindRoot(parents, parents.Run(own, k));
    global[global.Run(in_image(own), k)] =
        global.Run(in_image(parents.WordOf(root)), parents.Within(root));
  }
}

// A thread takes a pixel of a tile's top edge, and one more group takes its left edge.
__global__ void __launch_bounds__(kThreads + kBits) JoinTiles(Items items) {
  const auto tile = gpu::TileOfBlock(items);
  const Forest forest = tile.work;
  const bool top_edge = threadIdx.x < kThreads;
  const int lane = threadIdx.x % kBits;
  const int column = tile.x * kTileWords + (top_edge ? threadIdx.x / kBits : 0);
  const int y = tile.y * kBits + (top_edge ? 0 : lane);
  if (column >= forest.across() || y >= forest.height || (top_edge ? y : column) == 0) return;
  const int own = y * forest.across() + column, other = own - (top_edge ? forest.across() : 1);
  const Word word = forest.words()[own], neighbour = forest.words()[other];
  if (top_edge ? (LinksUp(word, neighbour) >> lane & 1) == 0 : !LinksLeft(word, neighbour)) return;
  // The row above has made this join, and both runs are joined to that row's.
  if (!top_edge && lane > 0 && (word.joins_up & neighbour.joins_up >> (kBits - 1)) != 0) return;
  const auto parents = forest.parents<volatile int32_t>();
  Unite(parents, parents.Run(own, top_edge ? word.RunAt(lane) : 0),
        parents.Run(other, neighbour.RunAt(top_edge ? lane : kBits - 1)));
}

// The sum of `value` over this thread and those before it in its group.
OPWELL_DEVICE int SumUpToLane(int value) {
  const int lane = threadIdx.x % gpu::kGroupLanes;
  for (int distance = 1; distance < gpu::kGroupLanes; distance *= 2) {
    const int earlier = gpu::GroupShuffle(value, max(lane - distance, 0));
    if (lane >= distance) value += earlier;
  }
  return value;
}

struct BlockSum {
  int before, total;
};

OPWELL_DEVICE BlockSum SumOverBlock(int own) {
  __shared__ int group_sums[kTileWords];
  const int group = threadIdx.x / kBits, in_group = SumUpToLane(own);
  __syncthreads();
  if (threadIdx.x % kBits == kBits - 1) group_sums[group] = in_group;
  __syncthreads();
  BlockSum sum{in_group - own, 0};
  for (int i = 0; i < kTileWords; ++i) {
    sum.total += group_sums[i];
    if (i < group) sum.before += group_sums[i];
  }
  return sum;
}

// A block takes a chunk.
__global__ void __launch_bounds__(kThreads) TallyRoots(Items items) {
  const auto tile = gpu::TileOfBlock(items);
  if (tile.y > 0) return;
  const Forest forest = tile.work;
  const Parents<int32_t> parents = forest.parents();
  const int own = tile.x * kThreads + static_cast<int>(threadIdx.x);
  const int runs = own < forest.word_count ? __popc(forest.words()[own].starts) : 0;
  uint32_t roots = 0;
  for (int k = 0; k < runs; ++k) {
    roots |= uint32_t{parents[parents.Run(own, k)] == parents.Run(own, k)} << k;
  }
  const BlockSum sum = SumOverBlock(__popc(roots));
  if (own < forest.word_count) forest.tally(own) = {roots, static_cast<uint32_t>(sum.before)};
  if (threadIdx.x == 0) forest.of_chunk()[tile.x] = sum.total;
}

// One block for an image.
__global__ void __launch_bounds__(kThreads) SumChunks(Items items) {
  const Forest forest = gpu::TileOfBlock(items).work;
  const int share = (forest.chunks() + kThreads - 1) / kThreads;
  const int begin = static_cast<int>(threadIdx.x) * share,
            end = min(begin + share, forest.chunks());
  int own = 0;
  for (int chunk = begin; chunk < end; ++chunk) own += forest.of_chunk()[chunk];
  BlockSum sum = SumOverBlock(own);
  for (int chunk = begin; chunk < end; ++chunk) {
    const int roots = forest.of_chunk()[chunk];
    forest.of_chunk()[chunk] = sum.before;
    sum.before += roots;
  }
  if (threadIdx.x == 0) *forest.count = sum.total;
}

// A thread finds the labels of a word's runs. Then a group writes its threads' words, one by one.
__global__ void __launch_bounds__(kThreads) WriteLabels(Items items) {
  struct alignas(16) Place {
    uint32_t foreground, starts;
    int first_pixel, pixels;
  };
  __shared__ Place places[kThreads];
  __shared__ int32_t labels[kThreads][kBits + 1];
  const auto tile = gpu::TileOfBlock(items);
  if (tile.y > 0) return;
  const Forest forest = tile.work;
  const Parents<int32_t> parents = forest.parents();
  const int own = tile.x * kThreads + static_cast<int>(threadIdx.x);
  Place place{};
  if (own < forest.word_count) {
    const int y = static_cast<int>(forest.words_across.Divide(own));
    const int x = (own - y * forest.across()) * kBits;
    const Word& word = forest.words()[own];
    place = {word.foreground, word.starts, y * forest.width + x, forest.width - x};
  }
  places[threadIdx.x] = place;
  for (int k = 0, runs = __popc(place.starts); k < runs; ++k) {
    const int root = FindRoot(parents, parents.Run(own, k)), word = parents.WordOf(root);
    const Tally tally = forest.tally(word);
    labels[threadIdx.x][k] = forest.of_chunk()[word / kThreads] + tally.before +
                             __popc(tally.roots << (kBits - 1 - parents.Within(root)));
  }
  __syncthreads();
  const int lane = threadIdx.x % kBits, first = static_cast<int>(threadIdx.x) - lane;
  int32_t* out = gpu::AsGlobal(forest.labels) + lane;
#pragma unroll 8
  for (int i = first; i < first + kBits; ++i) {
    place = places[i];
    const int run = __popc(place.starts << (kBits - 1 - lane)) - 1;
    const int32_t label = (place.foreground >> lane & 1) != 0 ? labels[i][run] : 0;
    if (lane < place.pixels) out[place.first_pixel] = label;
  }
}

struct TileLauncher {
  gpu::Launcher& launcher;
  std::vector<gpu::Tiled<Forest>>& tiles;

  template <class Bits>
  void operator()(Bits) const {
    launcher.Run(ResolveTiles<Bits>, tiles, kThreads);
  }
};

void Enqueue(gpu::Launcher& launcher, const Launch& launch) {
  std::vector<gpu::Tiled<Forest>> tiles, images, chunks;
  for (int i = 0; i < launch.count; ++i) {
    const Forest forest(ImageOf(launch.items[i]));
    tiles.push_back(gpu::Cover(forest, {forest.width, forest.height}, {kTileWords * kBits, kBits}));
    images.push_back(gpu::Cover(forest, {1}, {1}));
    chunks.push_back(gpu::Cover(forest, {forest.word_count}, {kThreads}));
  }
  BitTypes::Visit(static_cast<DType>(launch.variant), TileLauncher{launcher, tiles});
  launcher.Run(JoinTiles, tiles, kThreads + kBits);
  launcher.Run(TallyRoots, chunks, kThreads);
  launcher.Run(SumChunks, images, kThreads);
  launcher.Run(WriteLabels, chunks, kThreads);
}

}  // namespace

gpu::GpuKernel KernelForGpu() { return {kKernelName, Enqueue}; }

}  // namespace opwelld::components
