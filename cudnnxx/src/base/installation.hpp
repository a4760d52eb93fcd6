#pragma once

#include <string>

#include <cudnnxx/error.hpp>

namespace cudnnxx::detail {

/// Every cuDNN library, with the version found or what is wrong with it.
[[nodiscard]] std::string describe_installation();

/// Throws, with the versions found, if a library that cuDNN calls into directly is missing or of another version.
/// cuDNN itself would abort the process. Only the first call does any work.
void require_installation();

}  // namespace cudnnxx::detail
