// The entry point of a libFuzzer program. Its source includes this and defines `check`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "autograd/error.hpp"
#include "io/parse/refusal.hpp"

/// Parses `file`. A refusal is a right answer; any other exception, a broken promise or a sanitizer's report is not.
void check(std::string_view file);

/// For what a parser promises of its result.
inline void promise(bool holds) {
  if (!holds) std::abort();
}

// NOLINTNEXTLINE(*-identifier-naming, misc-definitions-in-headers)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  check({reinterpret_cast<const char*>(data), size});
  return 0;
} catch (const autograd::detail::Refusal&) {
  return 0;
} catch (const autograd::FileError&) {
  return 0;
}
