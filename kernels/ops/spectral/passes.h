// The passes before and after the FFTs.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/core/passes.h"
#include "kernels/ops/spectral/params.h"

namespace opwelld::spectral {

// Copies rows into boxes of another size, cropping or padding with zeros. In place if they agree.
template <class Real>
struct Reframe {
  const Real* from;
  Real* to;
  int rows;
  Box3 from_box, to_box;
  bool is_complex;
  Real scale, paired_scale;
  // Of the real transform's last axis; zero if no bins are paired.
  int length;
  // Keeps only the Hermitian part of the unpaired bins, as a transform to real numbers wants.
  bool hermitian;

  OPWELL_HOST_DEVICE static int Count(const Reframe& r) {
    return static_cast<int>(r.rows * r.to_box.volume());
  }

  OPWELL_HOST_DEVICE Complex<Real> Read(int row, int z, int y, int x) const {
    const int* size = from_box.sizes;
    if (z >= size[0] || y >= size[1] || x >= size[2]) return {};
    const int index = ((row * size[0] + z) * size[1] + y) * size[2] + x;
    return is_complex ? reinterpret_cast<const Complex<Real>*>(from)[index]
                      : Complex<Real>{from[index], 0};
  }

  OPWELL_HOST_DEVICE static void Apply(const Reframe& r, int i) {
    const int* size = r.to_box.sizes;
    const int line = i / size[2], x = i - line * size[2];
    int row = line, y = 0, z = 0;
    if (size[0] > 1 || size[1] > 1) {
      y = line % size[1];
      z = line / size[1] % size[0];
      row = line / size[1] / size[0];
    }
    Complex<Real> value = r.Read(row, z, y, x);
    const bool paired = x > 0 && 2 * int64_t{x} < r.length;
    if (r.hermitian && !paired) {
      const int mirror_z = z == 0 ? 0 : size[0] - z, mirror_y = y == 0 ? 0 : size[1] - y;
      const Complex<Real> mirror = r.Read(row, mirror_z, mirror_y, x);
      value = mirror_z == z && mirror_y == y
                  ? Complex<Real>{value.re, 0}
                  : Complex<Real>{(value.re + mirror.re) / 2, (value.im - mirror.im) / 2};
    }
    const Real scale = paired ? r.paired_scale : r.scale;
    if (r.is_complex) {
      reinterpret_cast<Complex<Real>*>(r.to)[i] = {value.re * scale, value.im * scale};
    } else {
      r.to[i] = value.re * scale;
    }
  }
};

// The sample that a place before or after a signal mirrors. The ends themselves are not repeated.
OPWELL_HOST_DEVICE int Reflected(int place, int samples) {
  if (place < 0) place = -place;
  if (place < samples) return place;
  if (samples <= 1) return 0;
  const int period = 2 * (samples - 1), phase = place % period;
  return phase < samples ? phase : period - phase;
}

// Element j of the line that a frame is transformed in.
template <class Sample, class Real>
OPWELL_HOST_DEVICE Real Windowed(const Sample* signals, const Real* window, const Framing& framing,
                                 int line, int j) {
  const int row = line / framing.frames;
  int64_t at = int64_t{line - row * framing.frames} * framing.step + j - framing.margin;
  if (framing.margin > 0) at = Reflected(static_cast<int>(at), framing.extent);
  return j < framing.used && at < framing.samples ? signals[row * framing.samples + at] * window[j]
                                                  : 0;
}

// Signals, and the lines of `length` that their frames are transformed in.
template <class Real>
struct Frames {
  Real *signals, *lines;
  const Real* window;
  Framing framing;
  int rows, length;
};

template <class Real>
struct CutFrames {
  OPWELL_HOST_DEVICE static int Count(const Frames<Real>& f) {
    return f.rows * f.framing.frames * f.length;
  }
  OPWELL_HOST_DEVICE static void Apply(const Frames<Real>& f, int i) {
    f.lines[i] = Windowed(f.signals, f.window, f.framing, i / f.length, i % f.length);
  }
};

// Each sample gathers from the frames that hold it or a reflection of it.
template <class Real>
struct OverlapAdd {
  OPWELL_HOST_DEVICE static int Count(const Frames<Real>& f) { return f.rows * f.framing.samples; }
  OPWELL_HOST_DEVICE static int64_t Cost(const Frames<Real>& f) {
    const int64_t places = 1 + 2 * f.framing.margin / (f.framing.samples + 1);
    return places * (2 + f.framing.used / f.framing.step);
  }
  OPWELL_HOST_DEVICE static void Apply(const Frames<Real>& f, int i) {
    const int samples = f.framing.samples, margin = f.framing.margin;
    const int row = i / samples, at = i % samples;
    if (margin == 0) {
      f.signals[i] = SumAt(f, row, at);
      return;
    }
    const int period = samples > 1 ? 2 * (samples - 1) : 1;
    const auto sum_of_repeats = [&](int place) {
      Real sum = 0;
      for (int each = (place + margin) % period; each < samples + 2 * margin; each += period) {
        sum += SumAt(f, row, each);
      }
      return sum;
    };
    const bool is_end = at == 0 || at == samples - 1;
    f.signals[i] = sum_of_repeats(at) + (is_end ? 0 : sum_of_repeats(period - at));
  }

  // `place` counts from the start of the first frame.
  OPWELL_HOST_DEVICE static Real SumAt(const Frames<Real>& f, int row, int place) {
    const Framing& framing = f.framing;
    Real sum = 0;
    int frame = place / framing.step < framing.frames ? place / framing.step : framing.frames - 1;
    for (; frame >= 0 && place - frame * framing.step < framing.used; --frame) {
      const int j = place - frame * framing.step;
      sum += f.window[j] * f.lines[(row * framing.frames + frame) * f.length + j];
    }
    return sum;
  }
};

// A cosine transform is an FFT of its input mirrored (type 1), reordered (2), turned (3) or turned
// and padded (4).
template <class Real>
struct CosineLines {
  const Real* in;
  Real *before, *after, *out;
  int rows, in_length, out_length, before_length, after_length;
  Cosine cosine;
  Real scale;

  OPWELL_HOST_DEVICE Real Weight(const EndWeights& ends, int j) const {
    return static_cast<Real>(j == 0 ? ends.first : (j == cosine.length - 1 ? ends.last : 1));
  }
  OPWELL_HOST_DEVICE Real Input(int row, int j) const {
    if (j >= in_length || j >= cosine.length) return 0;
    return in[row * in_length + j] * Weight(cosine.before, j);
  }
  // exp(i pi steps / (2 length))
  OPWELL_HOST_DEVICE Complex<Real> Turn(Real steps) const {
    const Real angle = steps / cosine.length * static_cast<Real>(1.57079632679489661923);
    return {std::cos(angle), std::sin(angle)};
  }
};

template <class Real>
struct BeforeCosine {
  OPWELL_HOST_DEVICE static int Count(const CosineLines<Real>& c) {
    return c.rows * c.before_length;
  }
  OPWELL_HOST_DEVICE static int64_t Cost(const CosineLines<Real>&) { return 8; }
  OPWELL_HOST_DEVICE static void Apply(const CosineLines<Real>& c, int i) {
    const int row = i / c.before_length, j = i % c.before_length, n = c.cosine.length;
    if (c.cosine.type == 1) {
      c.before[i] = c.Input(row, j < n ? j : 2 * (n - 1) - j) * (j == 0 || j == n - 1 ? 2 : 1);
      return;
    }
    if (c.cosine.type == 2) {
      c.before[i] = c.Input(row, 2 * j < n ? 2 * j : 2 * (n - j) - 1);
      return;
    }
    const Complex<Real> turn = c.Turn(static_cast<Real>(j));
    const Real x = c.Input(row, j);
    Complex<Real> value{x * turn.re, -x * turn.im};
    if (c.cosine.type == 3) {
      const Real y = c.Input(row, n - j);
      value = {j == 0 ? 2 * x : x * turn.re + y * turn.im,
               j == 0 || 2 * j == n ? 0 : x * turn.im - y * turn.re};
    }
    reinterpret_cast<Complex<Real>*>(c.before)[i] = value;
  }
};

template <class Real>
struct AfterCosine {
  OPWELL_HOST_DEVICE static int Count(const CosineLines<Real>& c) { return c.rows * c.out_length; }
  OPWELL_HOST_DEVICE static int64_t Cost(const CosineLines<Real>&) { return 8; }
  OPWELL_HOST_DEVICE static void Apply(const CosineLines<Real>& c, int i) {
    const int k = i % c.out_length;
    c.out[i] = k < c.cosine.length ? Unweighted(c, i / c.out_length * c.after_length, k) * c.scale *
                                         c.Weight(c.cosine.after, k)
                                   : 0;
  }

  OPWELL_HOST_DEVICE static Real Unweighted(const CosineLines<Real>& c, int line, int k) {
    const int type = c.cosine.type, n = c.cosine.length;
    if (type == 3) return c.after[line + (k % 2 == 0 ? k / 2 : n - 1 - k / 2)];
    const bool mirrored = type == 2 && 2 * k > n;
    const auto bin = reinterpret_cast<const Complex<Real>*>(c.after)[line + (mirrored ? n - k : k)];
    if (type == 1) return bin.re;
    const Complex<Real> turn = c.Turn(static_cast<Real>(k) + Real(type == 4 ? 0.5 : 0));
    return 2 * (bin.re * turn.re + (mirrored ? -bin.im : bin.im) * turn.im);
  }
};

template <class Real>
OPWELL_HOST_DEVICE Real Strength(Complex<Real> bin, bool squared) {
  const Real power = bin.re * bin.re + bin.im * bin.im;
  return squared ? power : std::sqrt(power);
}

// strength(bin), weighted by the band's filter.
template <class Real, class StrengthOfBin>
OPWELL_HOST_DEVICE Real BandSum(const Tables<Real>& tables, int band, StrengthOfBin strength) {
  const Band first = tables.bands[band];
  const int count = tables.bands[band + 1].first_weight - first.first_weight;
  const Real* weights = tables.weights + first.first_weight;
  Real sum = 0;
  for (int i = 0; i < count; ++i) sum += weights[i] * strength(first.first_bin + i);
  return sum;
}

// A band's feature. The floor lets NaN through.
template <class Real>
OPWELL_HOST_DEVICE Real LogOf(const Mel& mel, Real sum) {
  const Real raised = sum + static_cast<Real>(mel.log_offset);
  const Real floored =
      raised < static_cast<Real>(mel.log_floor) ? static_cast<Real>(mel.log_floor) : raised;
  return mel.base_10 ? std::log10(floored) : std::log(floored);
}

// The gradient for a band's sum, from that for its feature.
template <class Real>
OPWELL_HOST_DEVICE Real LogGradient(const Mel& mel, Real sum, Real gradient) {
  const Real raised = sum + static_cast<Real>(mel.log_offset);
  if (raised < static_cast<Real>(mel.log_floor)) return 0;
  return gradient / (mel.base_10 ? raised * static_cast<Real>(2.30258509299404568402) : raised);
}

template <class Real>
struct MelLines {
  Complex<Real>* spectra;
  // For the features; null when they are what is wanted.
  const Real* gradient;
  // The features, or else the gradient for the bands' sums.
  Real* bands;
  Tables<Real> tables;
  Mel mel;
  int lines, bins, length;
};

template <class Real>
struct SumBands {
  OPWELL_HOST_DEVICE static int Count(const MelLines<Real>& m) { return m.lines * m.mel.bands; }
  OPWELL_HOST_DEVICE static int64_t Cost(const MelLines<Real>& m) {
    return 8 + 2 * m.mel.weights / m.mel.bands;
  }
  OPWELL_HOST_DEVICE static void Apply(const MelLines<Real>& m, int i) {
    const Complex<Real>* spectrum = m.spectra + i / m.mel.bands * m.bins;
    const Real sum = BandSum(m.tables, i % m.mel.bands,
                             [&](int bin) { return Strength(spectrum[bin], m.mel.squared); });
    m.bands[i] = m.gradient != nullptr ? LogGradient(m.mel, sum, m.gradient[i]) : LogOf(m.mel, sum);
  }
};

// Turns each bin into the gradient for it, ready for the transform to real numbers.
template <class Real>
struct SpreadBands {
  OPWELL_HOST_DEVICE static int Count(const MelLines<Real>& m) { return m.lines * m.bins; }
  OPWELL_HOST_DEVICE static int64_t Cost(const MelLines<Real>& m) {
    return 4 + m.mel.weights / m.bins;
  }
  OPWELL_HOST_DEVICE static void Apply(const MelLines<Real>& m, int i) {
    const int bin = i % m.bins;
    const Real* bands = m.bands + i / m.bins * m.mel.bands;
    Real slope = 0;
    for (int at = m.tables.bin_starts[bin]; at < m.tables.bin_starts[bin + 1]; ++at) {
      const BinUse use = m.tables.uses[at];
      slope += m.tables.weights[use.weight] * bands[use.band];
    }
    const Complex<Real> value = m.spectra[i];
    const Real size = Strength(value, /*squared=*/false);
    slope = m.mel.squared ? 2 * slope : (size > 0 ? slope / size : 0);
    const bool paired = bin > 0 && 2 * bin < m.length;
    m.spectra[i] = paired ? Complex<Real>{value.re * slope / 2, value.im * slope / 2}
                          : Complex<Real>{value.re * slope, 0};
  }
};

}  // namespace opwelld::spectral
