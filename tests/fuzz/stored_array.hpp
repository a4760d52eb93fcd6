#pragma once

#include "io/parse/arrays.hpp"
#include "target.hpp"

/// The engine copies `bytes` into a tensor of `shape` with no further check.
inline void check_array(const autograd::detail::StoredArray& array) {
  std::int64_t bytes = array.element_bytes;
  for (const std::int64_t size : array.shape) bytes *= size;
  promise(bytes == std::ssize(std::string{array.bytes}));
}
