// What the tests of compile()'s passes share.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "device/gpu.hpp"
#include "helpers.hpp"

using Tensors = std::vector<Tensor>;

/// How often `text` is in `trace`.
inline int count_in(const std::string& trace, const std::string& text) {
  int count = 0;
  for (auto at = trace.find(text); at != std::string::npos; at = trace.find(text, at + 1)) ++count;
  return count;
}

/// How many steps of `trace` are the op `name`.
inline int steps_named(const std::string& trace, const std::string& name) { return count_in(trace, "= " + name + "("); }

/// How many generated kernels of `trace` have `text` in their names.
inline int kernels_with(const std::string& trace, const std::string& text) {
  int count = 0;
  for (auto at = trace.find("= fused["); at != std::string::npos; at = trace.find("= fused[", at + 1)) {
    count += trace.substr(at, trace.find('(', at) - at).find(text) != std::string::npos ? 1 : 0;
  }
  return count;
}

/// The memory of the temporaries of `trace`.
inline double arena_mebibytes(const std::string& trace) {
  const std::string label = "arena of ";
  return std::stod(trace.substr(trace.find(label) + label.size()));
}

/// Whether products can be generated on the first GPU.
inline bool has_hopper() { return ag::detail::gpu::capability(ag::Device::cuda()) == 90; }

/// A step that owns all that it uses, and returns what there is to compare.
using MakeStep = std::function<std::function<Tensors()>()>;

/// Makes the step twice from one seed, checks that three compiled calls give what three eager ones do, and returns the
/// rewritten trace.
inline std::string trace_if_equal_to_eager(const MakeStep& make, double tolerance) {
  constexpr int calls = 3;
  ag::manual_seed(11);
  const auto eager = make();
  std::vector<Tensors> expected(calls);
  for (Tensors& results : expected) {
    for (const Tensor& result : eager()) results.push_back(result.detach().clone());
  }

  ag::manual_seed(11);
  auto compiled = ag::compile(make());
  for (int call = 0; call < calls; ++call) {
    const Tensors results = compiled();
    INFO(compiled.trace());
    for (std::size_t k = 0; k < results.size(); ++k) {
      CAPTURE(call, k);
      CHECK(error_between(results[k], expected[call][k]) <= tolerance);
    }
  }
  return compiled.trace();
}
