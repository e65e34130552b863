#pragma once

#include <string>

namespace opwelld {

// Whether code for one of `targets`, which lie between commas, runs on a card such as
// "gfx908:sramecc+:xnack-". A target that names no feature runs under either setting of it. An
// empty list stands for every card.
bool HasCodeFor(const std::string& targets, const std::string& card);

}  // namespace opwelld
