#pragma once

namespace opwell {

// Settings that make gRPC faster. They change the whole process, so only our programs call this,
// and never the client library.
void TuneProcessForGrpc();

// Gives the system what malloc has kept beyond its reserve. Call it now and then.
void ReturnSpareMemory();

}  // namespace opwell
