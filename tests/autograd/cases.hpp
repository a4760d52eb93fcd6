#pragma once

#include <autograd/tensor.hpp>
#include <functional>
#include <string>
#include <vector>

/// A differentiable function whose inputs, value and gradients record_pytorch.py stored under `name`.
struct Case {
  std::string name;
  std::function<autograd::Tensor(const std::vector<autograd::Tensor>&)> function;
};

const std::vector<Case>& cases();
