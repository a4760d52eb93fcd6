// The parsers in this folder take bytes and know nothing of tensors or paths, so a fuzzer can link each on its own.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>
#include <string_view>

namespace autograd::detail {

/// Why a file cannot be read. `reading` adds the file's name and makes it a FileError.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
  throw Refusal(fmt::format(format, arguments...));
}

template <class... Arguments>
void expect(bool holds, fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
  if (!holds) refuse<Arguments...>(format, arguments...);
}

/// The start of a file that tells its kind.
constexpr std::size_t telling_bytes = 512;

/// If `file` is of a kind often given by mistake, throws with what it is and what to do about it.
void refuse_mistakes(std::string_view file);

/// For a file that is not `wanted`, such as "an IDX file".
[[noreturn]] void refuse_kind(std::string_view file, std::string_view wanted);

}  // namespace autograd::detail
