#pragma once

namespace opwelld {

// Brings gRPC's and protobuf's messages into the log, escaped and in its format. Their newer
// releases have no such hooks, and go on writing to standard error.
void AdoptLibraryLogs();

}  // namespace opwelld
