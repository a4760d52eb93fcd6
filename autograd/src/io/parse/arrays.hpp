#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace autograd::detail {

/// An array as a file holds it. `bytes` has exactly the size that the rest implies.
struct StoredArray {
  char kind = 'u';  ///< NumPy's letter: b for bool, i for signed, u for unsigned, f for floating-point.
  std::int64_t element_bytes = 1;
  std::endian order = std::endian::little;
  std::vector<std::int64_t> shape{};
  bool fortran_order = false;
  std::string_view bytes{};
};

constexpr std::string_view npy_magic = "\x93NUMPY";

/// The result points into `file`. Throws Refusal.
StoredArray parse_npy(std::string_view file);

/// The result points into `file`, or into `inflated` if that is gzipped. Throws Refusal.
StoredArray parse_idx(std::string_view file, std::string& inflated);

/// Rows of a label from 0 to 9 and a picture. The result points into `file`. Throws Refusal.
StoredArray parse_cifar10(std::string_view file);

}  // namespace autograd::detail
