#pragma once

#include <string>

namespace testing {

/// Prints one line as a TAP comment, for a figure that is worth reading when the test passes too.
void note(const std::string& text);

}  // namespace testing
