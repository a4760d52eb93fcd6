#pragma once

// Catch2 3's names on both Catch2 3 and Debian 12's 2.13, and the rule for tests that need a GPU.

#include <string>

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_approx.hpp>
#include <catch2/catch_template_test_macros.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#else
#include <catch2/catch.hpp>

namespace Catch {
using Detail::Approx;
namespace Matchers {
inline auto ContainsSubstring(const std::string& text) { return Contains(text); }  // NOLINT(*-identifier-naming)
}  // namespace Matchers
}  // namespace Catch
#endif

using Catch::Approx;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;
using Catch::Matchers::WithinRel;

namespace testing {

/// Whether this build and this machine can run GPU code.
bool has_gpu();

/// Reports the running test case as skipped. The caller returns from it.
void skip(const std::string& reason);

}  // namespace testing

/// The first statement of a test case tagged "[gpu]": with no GPU the case ends here and counts as skipped.
#define NEEDS_GPU() \
  if (!::testing::has_gpu()) return ::testing::skip("no GPU")
