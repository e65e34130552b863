#pragma once

namespace opwelld::emulator {

struct Stream {
  // On a card it could be: it has had work since the host last waited for it.
  bool may_be_busy = false;
};

inline void NoteWork(Stream* stream) {
  if (stream != nullptr) stream->may_be_busy = true;
}

}  // namespace opwelld::emulator
