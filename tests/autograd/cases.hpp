#pragma once

#include <autograd/autograd.hpp>
#include <functional>
#include <string>
#include <vector>

namespace ag = autograd;
using ag::Tensor;
using In = const std::vector<Tensor>&;

/// A differentiable function whose inputs, value and gradients a script in pytorch/ stored under `name`.
struct Case {
  std::string name;
  std::function<Tensor(In)> function;
  /// Why its second derivatives cannot be checked, if they cannot.
  std::string no_second_derivative{};
};

/// Every case. Each file in cases/ adds its own.
inline std::vector<Case>& cases() {
  static std::vector<Case> all;
  return all;
}

struct Cases {
  explicit Cases(const std::vector<Case>& added) { cases().insert(cases().end(), added.begin(), added.end()); }
};
