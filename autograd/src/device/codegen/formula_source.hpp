#pragma once

#include <string>

#include "device/codegen/tiling.hpp"

namespace autograd::detail::gpu {

/// CUDA C++ for a formula. It serves other sizes that give the same tiling. The kernels take
///
///     formula     (Arrays, int64 rows, int64 columns, unsigned parts, void* partials, TensorMaps if it has a product)
///     conclusion  (Arrays, unsigned parts, void* partials)
///
/// `Arrays` are the addresses of a FormulaCall, and then `numbers`.
struct FormulaSource {
  struct Kernel {
    std::string text;  ///< It can be compiled together with others that have the same first line.
    std::string name;
    std::vector<std::int64_t> numbers;
  };

  Kernel formula;
  Kernel conclusion;  ///< Empty unless the tiling leaves parts. Many formulas have the same.
  Tiling tiling;
  std::int64_t partial_bytes = 0;                ///< At least those of one result in one part.
  std::vector<std::size_t> concluding_arrays{};  ///< Which of the call's addresses the conclusion takes.
};

FormulaSource source_for(Formula formula);

}  // namespace autograd::detail::gpu
