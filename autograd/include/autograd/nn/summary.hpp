#pragma once

#include <string>

#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// The options of `summary`.
struct SummaryOptions {
  int depth = 3;  ///< Modules nested deeper than this are counted in their parents and not listed.
};

/// A table of `model`'s modules, with the type of each, the shapes of its own parameters and the number of all its
/// parameters, and then the totals. A tied weight counts once. It reads no values.
[[nodiscard]] std::string summary(const Module& model, SummaryOptions options = {});

}  // namespace autograd::nn
