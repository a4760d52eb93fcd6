#include "autograd/optim/clip_grad.hpp"

#include "autograd/creation.hpp"
#include "optim/optimizer_state.hpp"

namespace autograd::optim {

using detail::require;

Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm, ClipGradNormOptions options) {
  constexpr std::string_view op = "clip_grad_norm_";
  detail::check_max_norm(op, max_norm);
  require(options.norm_type > 0, op, "expected a positive norm_type, got {}", options.norm_type);
  const detail::Tensors gradients = detail::gradients_of(parameters);
  if (gradients.empty()) return zeros({}, {.device = parameters.empty() ? Device{} : parameters[0].device()});

  const detail::Measured measured = detail::measure(gradients, options.norm_type, max_norm);
  require<Error>(!options.error_if_nonfinite || !measured.overflow.item<bool>(), op,
                 "the norm of order {} of the gradients is not finite, so they cannot be clipped", options.norm_type);
  detail::rescale(gradients, measured.factor);
  return detail::reported_norm(measured, gradients);
}

void clip_grad_value_(const std::vector<Tensor>& parameters, double clip_value) {
  require(clip_value >= 0, "clip_grad_value_", "expected clip_value >= 0, got {}", clip_value);
  detail::rescale(detail::gradients_of(parameters), {}, clip_value);
}

}  // namespace autograd::optim
