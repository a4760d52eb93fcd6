#pragma once

#include <string>

#include "core/formula.hpp"

namespace autograd::detail::gpu {

/// CUDA C++ for a FormulaCall. It needs no headers, and serves any size of the outermost dimension.
struct FormulaSource {
  static constexpr unsigned block_size = 256;

  /// Defines `formula(Arrays, std::uint64_t threads)`, where `Arrays` is the address of each input and then output.
  std::string text;
  std::uint64_t threads = 0;
};

FormulaSource source_for(const FormulaCall& call);

}  // namespace autograd::detail::gpu
