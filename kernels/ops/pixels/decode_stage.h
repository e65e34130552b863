#pragma once

#include <span>
#include <string>

#include "codecs/picture.h"
#include "kernels/core/op.h"

namespace opwelld::pixels {

// decode_image's host stage.
struct DecodeStage {
  opwell::codecs::PictureInfo wanted;
  bool upright;
  // Whether a crop that follows may shrink the window.
  bool narrows;
  opwell::codecs::Window window;

  absl::Status operator()(std::span<const TensorView> inputs, const TensorView& staged) const {
    // A copy, since the decoders may read a byte twice.
    const std::string file(static_cast<const char*>(inputs[0].data), BytesOf(*inputs[0].spec));
    return narrows ? opwell::codecs::DecodeWindow(file, wanted, window, staged.data)
                   : opwell::codecs::Decode(file, wanted, upright, staged.data);
  }
};

}  // namespace opwelld::pixels
