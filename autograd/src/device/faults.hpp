#pragma once

#include <algorithm>
#include <array>

#include "base/check.hpp"
#include "kernels/queue.hpp"

namespace autograd::detail {

/// The public function that a fault is reported for.
inline std::string_view name_of(kernels::IndexFault::Source source) {
  constexpr std::array names{"",          "cross_entropy", "index_select", "index_add", "index_copy",
                             "gather",    "scatter",       "scatter_add",  "one_hot",   "multinomial",
                             "embedding", "nll_loss",      "ctc_loss"};
  return names.at(std::min(source, kernels::IndexFault::ctc_loss));
}

/// Throws the error for an index out of range, in the same words for every device.
[[noreturn]] inline void raise(const kernels::IndexFault& fault) {
  using Source = kernels::IndexFault::Source;
  const auto source = static_cast<Source>(fault.source);
  require(source != Source::multinomial, name_of(source),
          "expected weights that are finite and not negative, with a positive sum in each row");
  require(source != Source::ctc_input_length && source != Source::ctc_target_length, name_of(source),
          "{} length {} is out of range [0, {}]", source == Source::ctc_input_length ? "input" : "target", fault.value,
          fault.bound - 1);
  const bool is_label = source == Source::label || source == Source::nll_loss || source == Source::ctc_loss;
  fail(name_of(source), "{} {} is out of range [0, {})", is_label ? "label" : "index", fault.value, fault.bound);
}

}  // namespace autograd::detail
