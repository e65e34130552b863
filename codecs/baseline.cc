#include "codecs/baseline.h"

#include <array>
#include <vector>

#include "codecs/huffman.h"
#include "codecs/numbers.h"
#include "codecs/picture.h"
#include "common/shape.h"

namespace opwell::codecs {
namespace {

enum Marker : uint8_t {
  kFrame = 0xC0,
  kHuffmanTables = 0xC4,
  kFirstRestart = 0xD0,
  kScan = 0xDA,
  kQuantizers = 0xDB,
  kRestartInterval = 0xDD,
  kFirstApplication = 0xE0,
  kAdobe = 0xEE,
  kLastApplication = 0xEF,
  kComment = 0xFE,
};

constexpr int kComponents = 3;

// What comes before the scan's data. Every method returns whether the file is still of our kind.
class Header {
 public:
  // `keep` gets each segment that a decoder needs, with its marker.
  template <class Keep>
  bool Read(std::string_view file, Keep keep) {
    const NumberReader read{file};
    size_t at = 2;
    for (int part = 0; part < kMostParts && read(at, 1) == 0xFF; ++part) {
      const int64_t marker = read(at + 1, 1);
      const auto length = static_cast<size_t>(read(at + 2, 2));
      if (length < 2 || at + 2 + length > file.size()) return false;
      const std::string_view segment = file.substr(at, 2 + length), body = segment.substr(4);
      at += segment.size();
      // Adobe's segment may say that the samples are RGB.
      if (marker == kAdobe && body.starts_with("Adobe") && NumberReader{body}(11, 1) != 1) break;
      if (marker == kComment || (marker >= kFirstApplication && marker <= kLastApplication))
        continue;
      if (!ReadSegment(marker, body)) return false;
      keep(segment);
      scan_ = file.substr(at);
      if (marker == kScan) return true;
    }
    return false;
  }

  // The scan's data, up to the marker after it.
  std::optional<std::string_view> CheckedScan() const;

 private:
  bool ReadSegment(int64_t marker, std::string_view body) {
    if (marker == kFrame) return ReadFrame(body);
    if (marker == kHuffmanTables) return ReadHuffmanTables(body);
    if (marker == kQuantizers) return ReadQuantizers(body);
    if (marker == kScan) return ReadScanHeader(body);
    restart_interval_ = NumberReader{body}(0, 2);
    return marker == kRestartInterval && body.size() == 2;
  }

  bool ReadFrame(std::string_view body) {
    const NumberReader read{body};
    if (units_ > 0 || body.size() != 6 + 3 * kComponents) return false;
    for (int c = 0; c < kComponents; ++c) {
      const int64_t quantizer = read(8 + 3 * c, 1);
      if (read(6 + 3 * c, 1) != c + 1 || (c > 0 && read(7 + 3 * c, 1) != 0x11) || quantizer > 3) {
        return false;
      }
      used_quantizers_ |= 1 << quantizer;
    }
    const int64_t sampling = read(7, 1), across = sampling >> 4, down = sampling & 15;
    if (sampling != 0x11 && sampling != 0x21 && sampling != 0x22) return false;
    luma_blocks_ = across * down;
    units_ = DivideRoundingUp(read(1, 2), 8 * down) * DivideRoundingUp(read(3, 2), 8 * across);
    return read(0, 1) == 8 && read(5, 1) == kComponents && units_ > 0;
  }

  bool ReadHuffmanTables(std::string_view body) {
    while (!body.empty()) {
      const NumberReader read{body};
      size_t size = 16;
      for (size_t length = 1; length <= 16; ++length) size += read(length, 1);
      const int64_t is_ac = read(0, 1) >> 4, id = read(0, 1) & 15;
      if (is_ac > 1 || id > 1 || 1 + size > body.size()) return false;
      std::string_view& table = tables_[2 * is_ac + id];
      if (!table.empty()) return false;
      table = body.substr(1, size);
      body.remove_prefix(1 + size);
    }
    return true;
  }

  bool ReadQuantizers(std::string_view body) {
    constexpr size_t kTableBytes = 65;
    for (size_t at = 0; at < body.size(); at += kTableBytes) {
      const int64_t id = NumberReader{body}(at, 1);
      if (id > 3) return false;
      quantizers_ |= 1 << id;
    }
    return body.size() % kTableBytes == 0;
  }

  bool ReadScanHeader(std::string_view body) {
    constexpr int64_t kAllCoefficients = 0x003F00;
    const NumberReader read{body};
    if (units_ == 0 || (used_quantizers_ & ~quantizers_) != 0) return false;
    for (int c = 0; c < kComponents; ++c) {
      const int64_t ids = read(2 + 2 * c, 1);
      if (read(1 + 2 * c, 1) != c + 1 || (ids & ~0x11) != 0) return false;
      uses_[c] = {ids >> 4, 2 + (ids & 1)};
      if (tables_[uses_[c].dc].empty() || tables_[uses_[c].ac].empty()) return false;
    }
    return body.size() == 4 + 2 * kComponents && read(0, 1) == kComponents &&
           read(1 + 2 * kComponents, 3) == kAllCoefficients;
  }

  // Two for DC and two for AC, and each component's places among them.
  std::array<std::string_view, 4> tables_;
  struct Use {
    int64_t dc, ac;
  };
  std::array<Use, kComponents> uses_{};
  // A bit for each table.
  int quantizers_ = 0, used_quantizers_ = 0;
  // A unit is some blocks of luma, then one of each chroma.
  int64_t units_ = 0, luma_blocks_ = 0;
  int64_t restart_interval_ = 0;
  std::string_view scan_;
};

// Copies from `at` to the next marker or the end, less the zero after each 0xFF. Returns where.
size_t Unstuff(std::string_view scan, size_t at, std::string& data) {
  data.clear();
  while (true) {
    const size_t end = std::min(scan.find('\xFF', at), scan.size());
    data.append(scan.substr(at, end - at));
    if (end + 1 >= scan.size() || scan[end + 1] != 0) return end;
    data.push_back('\xFF');
    at = end + 2;
  }
}

std::optional<std::string_view> Header::CheckedScan() const {
  std::vector<HuffmanTable> tables(tables_.size());
  for (size_t i = 0; i < tables.size(); ++i) {
    if (!tables_[i].empty() && !tables[i].Define(tables_[i], i < 2)) return std::nullopt;
  }
  std::vector<BlockTables> unit;
  for (int c = 0; c < kComponents; ++c) {
    unit.insert(unit.end(), c == 0 ? luma_blocks_ : 1,
                {&tables[uses_[c].dc], &tables[uses_[c].ac]});
  }
  const int64_t interval = restart_interval_ > 0 ? restart_interval_ : units_;
  std::string data;
  size_t at = 0;
  for (int64_t restarts = 0, left = units_;; ++restarts, left -= interval, at += 2) {
    at = Unstuff(scan_, at, data);
    if (!HoldsWholeBlocks(data, unit, std::min(left, interval))) return std::nullopt;
    if (left <= interval) return scan_.substr(0, at);
    if (NumberReader{scan_}(at + 1, 1) != kFirstRestart + restarts % 8) return std::nullopt;
  }
}

}  // namespace

bool IsBaselineJpeg(std::string_view file) {
  return IsJpeg(file) && Header().Read(file, [](std::string_view) {});
}

std::optional<std::string> BareBaselineJpeg(std::string_view file) {
  Header header;
  std::string bare = "\xFF\xD8";
  bare.reserve(file.size() + 2);
  if (!IsJpeg(file) || !header.Read(file, [&](std::string_view segment) { bare += segment; })) {
    return std::nullopt;
  }
  const std::optional<std::string_view> scan = header.CheckedScan();
  if (!scan) return std::nullopt;
  bare.append(*scan).append("\xFF\xD9");
  return bare;
}

}  // namespace opwell::codecs
