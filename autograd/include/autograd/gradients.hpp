/// @file
/// The functions of torch.autograd.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "autograd/tensor.hpp"

namespace autograd {

/// The options of `grad`.
struct GradOptions {
  /// The gradient of each output. One that is left out or undefined is 1, for an output of one element.
  std::vector<Tensor> grad_outputs{};
  std::optional<bool> retain_graph{};  ///< Keep the saved tensors for another pass; by default, as `create_graph`.
  bool create_graph = false;           ///< Record the pass, so that the gradients can be differentiated.
  bool allow_unused = false;           ///< An input that no output depends on gets an undefined gradient, not an error.
};

/// The gradient of the sum of `outputs` for each of `inputs`, which need not be leaves. It changes no tensor's `grad`,
/// and visits only the part of the graph that lies between the two.
[[nodiscard]] std::vector<Tensor> grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                                       const GradOptions& options = {});

/// The options of `gradcheck` and `gradgradcheck`.
struct GradcheckOptions {
  double eps = 1e-6;  ///< The step of the central differences.
  double atol = 1e-5;
  double rtol = 1e-3;
  bool raise_exception = true;  ///< Throw an Error that names the first wrong derivative, rather than return false.
};

/// What `gradcheck` checks: a function of tensors with one result.
using CheckedFunction = std::function<Tensor(const std::vector<Tensor>&)>;

/// Whether every derivative of `function`, for each input that requires grad, matches finite differences. Those inputs
/// are float64. They are not changed, and neither is any `grad`.
bool gradcheck(const CheckedFunction& function, const std::vector<Tensor>& inputs, GradcheckOptions options = {});

/// `gradcheck` of the gradient of `function`, as a function of its inputs and of a random incoming gradient.
bool gradgradcheck(const CheckedFunction& function, const std::vector<Tensor>& inputs, GradcheckOptions options = {});

}  // namespace autograd
