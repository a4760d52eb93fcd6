#pragma once

#include <string>

#include "device/codegen/tiling.hpp"

namespace autograd::detail::gpu {

/// CUDA C++ for a formula, to follow the prelude. It serves other sizes that give the same tiling, and defines
///
///     formula(Arrays, int64 rows, int64 columns, unsigned parts, void* partials, TensorMaps if it has a product)
///     conclude(Arrays, unsigned parts, void* partials), if the tiling leaves parts
///
/// `Arrays` are the addresses of a FormulaCall, and then `numbers`.
struct FormulaSource {
  /// The results that a block of `conclude` finishes, and its threads.
  static constexpr std::int64_t concluded = 8;
  static constexpr std::int64_t concluding_threads = 256;

  std::string text;
  Tiling tiling;
  std::vector<std::int64_t> numbers;
  std::int64_t partial_bytes = 0;  ///< At least those of one result in one part.
};

FormulaSource source_for(Formula formula);

}  // namespace autograd::detail::gpu
