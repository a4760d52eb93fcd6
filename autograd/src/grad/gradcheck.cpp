#include <algorithm>
#include <cmath>
#include <random>

#include "autograd/creation.hpp"
#include "autograd/gradients.hpp"
#include "autograd/math.hpp"
#include "autograd/modes.hpp"
#include "base/check.hpp"

namespace autograd {
namespace {

using Tensors = std::vector<Tensor>;
using Reals = std::vector<double>;

bool is_checked(const Tensor& input) { return input.defined() && input.requires_grad(); }

/// A float64 leaf of `values`, with the shape and device of `like`.
Tensor leaf_like(const Tensor& like, const Reals& values) {
  return tensor(values, {.device = like.device()}).view(like.shape()).detach().requires_grad_();
}

/// Each input that is checked becomes a leaf of its own, so that one given twice is differentiated once in each place.
Tensors separate(std::string_view op, Tensors inputs) {
  detail::require(std::ranges::any_of(inputs, is_checked), op, "expected an input that requires grad, got none");
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (!is_checked(inputs[k])) continue;
    detail::require(inputs[k].dtype() == float64, op, "expected input {} in float64, got {}", k, inputs[k].dtype());
    inputs[k] = inputs[k].detach().requires_grad_();
  }
  return inputs;
}

/// The gradient of `output` for `input`: zeros if it does not depend on it.
Tensor gradient_or_zeros(const Tensor& output, const Tensor& input, const Tensor& incoming, bool create_graph) {
  if (!output.requires_grad()) return zeros_like(input);
  const Tensor gradient = grad({output}, {input}, {{incoming}, true, create_graph, true})[0];
  return gradient.defined() ? gradient : zeros_like(input);
}

/// For each element of `output`, its derivative for each element of `input`.
std::vector<Reals> jacobian(const Tensor& output, const Tensor& input) {
  const Tensor places = arange(output.numel(), {.device = output.device()}).view(output.shape());
  std::vector<Reals> rows;
  rows.reserve(output.numel());
  for (std::int64_t j = 0; j < output.numel(); ++j) {
    rows.push_back(gradient_or_zeros(output, input, places == j, false).tolist<double>());
  }
  return rows;
}

bool check(std::string_view op, const CheckedFunction& function, const Tensors& inputs, GradcheckOptions options) {
  detail::require(options.eps > 0, op, "expected a positive eps, got {}", options.eps);
  const Tensor output = function(inputs);
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (!is_checked(inputs[k])) continue;
    const std::vector<Reals> analytic = jacobian(output, inputs[k]);
    const Reals centre = inputs[k].tolist<double>();
    for (std::size_t i = 0; i < centre.size(); ++i) {
      const auto output_at = [&](double step) {
        Reals values = centre;
        values[i] += step;
        Tensors moved = inputs;
        moved[k] = leaf_like(inputs[k], values);
        return function(moved).tolist<double>();
      };
      const Reals above = output_at(options.eps);
      const Reals below = output_at(-options.eps);
      detail::require(above.size() == analytic.size() && below.size() == analytic.size(), op,
                      "the output's shape changed with element {} of input {}", i, k);
      for (std::size_t j = 0; j < analytic.size(); ++j) {
        const double numeric = (above[j] - below[j]) / (2 * options.eps);
        if (std::abs(analytic[j][i] - numeric) <= options.atol + (options.rtol * std::abs(numeric))) continue;
        detail::require<Error>(!options.raise_exception, op,
                               "the derivative of output element {} for element {} of input {} is {:.6g}, but finite "
                               "differences give {:.6g}",
                               j, i, k, analytic[j][i], numeric);
        return false;
      }
    }
  }
  return true;
}

}  // namespace

bool gradcheck(const CheckedFunction& function, const Tensors& inputs, GradcheckOptions options) {
  const EnableGradGuard enable_grad;
  return check("gradcheck", function, separate("gradcheck", inputs), options);
}

bool gradgradcheck(const CheckedFunction& function, const Tensors& inputs, GradcheckOptions options) {
  const EnableGradGuard enable_grad;
  Tensors extended = separate("gradgradcheck", inputs);
  const Tensor output = function(extended);

  // Not the engine's generator, so that a check does not change the numbers that the program draws next.
  std::mt19937 engine;
  Reals incoming(output.numel());
  std::ranges::generate(incoming, [&] { return std::uniform_real_distribution{-1.0, 1.0}(engine); });
  extended.push_back(leaf_like(output, incoming));

  const auto gradients = [&](const Tensors& all) {
    const Tensors own{all.begin(), all.end() - 1};
    const Tensor value = function(own);
    Tensors flat;
    for (const Tensor& input : own) {
      if (is_checked(input)) flat.push_back(gradient_or_zeros(value, input, all.back(), true).flatten().cpu());
    }
    return cat(flat);
  };
  return check("gradgradcheck", gradients, extended, options);
}

}  // namespace autograd
