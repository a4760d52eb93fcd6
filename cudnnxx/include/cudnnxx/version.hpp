#pragma once

#include <cudnn.h>

#include <compare>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include <cudnnxx/detail/printable.hpp>

static_assert(CUDNN_MAJOR == 9 && CUDNN_MINOR >= 10, "cudnnxx needs cuDNN 9.10 or a later 9");

namespace cudnnxx {

/// A version of cuDNN or CUDA. It compares in order, and prints as "9.19.0".
struct Version {
  int major = 0;
  int minor = 0;
  int patch = 0;

  /// From the number that `cudnnGetVersion` gives: 91900 is 9.19.0, and 8907 is 8.9.7.
  static constexpr Version from_cudnn(std::size_t number) noexcept {
    const int n = static_cast<int>(number);
    return n < 90000 ? Version{n / 1000, n % 1000 / 100, n % 100} : Version{n / 10000, n % 10000 / 100, n % 100};
  }
  /// From the number that CUDA gives: 13020 is 13.2.0.
  static constexpr Version from_cuda(int number) noexcept { return {number / 1000, number % 1000 / 10, 0}; }

  auto operator<=>(const Version&) const = default;

  using PrintedByCudnnxx = void;
  [[nodiscard]] std::string to_string() const;
};

/// The cuDNN whose headers this file sees.
inline constexpr Version compiled_cudnn_version{CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL};

/// The cuDNN that this process has loaded.
[[nodiscard]] Version loaded_cudnn_version() noexcept;

/// One of the files that cuDNN loads on first use.
struct Sublibrary {
  std::string name;                ///< such as "libcudnn_ops"
  std::string path;                ///< empty if it does not load
  std::optional<Version> version;  ///< where the library or its file name tells
  std::string problem;             ///< empty if it loads and matches the main library
};

/// Loads each sub-library as cuDNN would, and reports on it. Needs no GPU.
[[nodiscard]] std::vector<Sublibrary> inspect_sublibraries();

}  // namespace cudnnxx
