#include <cmath>

#include <cudnnxx/operations/activation.hpp>

#include "classic/operation.hpp"

namespace cudnnxx::detail {

using namespace operations;  // NOLINT(google-build-using-namespace): the vocabulary of every family

namespace {

constexpr std::array<Choice<cudnnActivationMode_t>, 6> modes{{
    {"ReLU", CUDNN_ACTIVATION_RELU},
    {"clipped ReLU", CUDNN_ACTIVATION_CLIPPED_RELU},
    {"ELU", CUDNN_ACTIVATION_ELU},
    {"sigmoid", CUDNN_ACTIVATION_SIGMOID},
    {"tanh", CUDNN_ACTIVATION_TANH},
    {"swish", CUDNN_ACTIVATION_SWISH},
}};

/// In the order of the modes, where b is the coefficient.
constexpr std::array formulas{
    "a < 0 ? 0 : a", "a < 0 ? 0 : a > b ? b : a", "a > 0 ? a : b * expm1(a)", "1 / (1 + exp(-a))",
    "tanh(a)",       "a / (1 + exp(-b * a))"};

bool needs_positive(ActivationMode mode) { return mode == ActivationMode::clipped_relu || mode == ActivationMode::elu; }

}  // namespace

void Activation::validate() const {
  const std::string_view name = entry(modes, options.mode).name;
  const bool positive = needs_positive(options.mode);
  require(std::isfinite(options.coefficient) && (!positive || options.coefficient > 0),
          "the coefficient of {} must be finite{}, but it is {}", name, positive ? " and positive" : "",
          options.coefficient);
}

std::string Activation::to_string() const {
  std::string text = fmt::format("{} of {}", entry(modes, options.mode).name, data.to_string());
  if (needs_positive(options.mode) || options.mode == ActivationMode::swish) {
    text += fmt::format(", coefficient {}", options.coefficient);
  }
  return text;
}

SharedPlan Activation::plan(HandleView handle, Pass pass, const Policy& policy, Blending blend) const {
  const auto native = create(cudnnCreateActivationDescriptor, cudnnDestroyActivationDescriptor);
  check(cudnnSetActivationDescriptor(native.get(), entry(modes, options.mode).native, CUDNN_PROPAGATE_NAN,
                                     options.coefficient),
        "describing an activation");
  check(cudnnSetActivationDescriptorSwishBeta(native.get(), options.coefficient), "describing an activation");

  const auto call = [native, pass](const Arguments& a) {
    enum : std::size_t { x, y, dy, dx };
    const cudnnTensorDescriptor_t all = a.tensor[x];
    if (pass == Pass::forward) {
      return cudnnActivationForward(a.handle, native.get(), a.alpha, all, a.data[x], a.beta, all, a.data[y]);
    }
    return cudnnActivationBackward(a.handle, native.get(), a.alpha, all, a.data[y], all, a.data[dy], all, a.data[x],
                                   a.beta, all, a.data[dx]);
  };
  // The gradient reads x or y as it likes, and in a check they do not belong together.
  const Formula forward = [this](const std::vector<Term>& operands) {
    return generator::arithmetic(entry(formulas, options.mode), {operands[0], generator::constant(options.coefficient)},
                                 generator::approximate);
  };
  return operations::plan(handle,
                          {.description = describe(pass, to_string()),
                           .slots = unary_slots(pass, data, data, Use::write_in_place),
                           .kernels = {{.call = call}},
                           .view = flat_if_dense,
                           .blend = blend,
                           .formula = pass == Pass::forward ? forward : nullptr},
                          policy);
}

}  // namespace cudnnxx::detail
