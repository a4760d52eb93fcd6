#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "autograd/data/example.hpp"

namespace autograd::data {

/// Makes a batch on the CPU of one or more examples. A loader calls it from several threads at once.
using Collate = std::function<Example(const std::vector<Example>&)>;

/// How one field is brought to the same shape in all the examples of a batch.
struct Padding {
  Scalar value = 0;
  std::int64_t multiple = 1;  ///< The longest is rounded up to this, so that `compile` meets few shapes.
  Shape dims{0};              ///< The dimensions of an example that may vary.
  bool left = false;          ///< Pad before the values, not after them.
};

/// Stacks each field along a new first dimension, after padding those that `paddings` names, such as "input". It throws
/// InvalidArgument if the examples differ in any other way, or lack such a field.
[[nodiscard]] Collate pad_collate(std::map<std::string, Padding> paddings);

}  // namespace autograd::data
