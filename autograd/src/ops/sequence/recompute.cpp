#include "ops/sequence/recompute.hpp"

#include "autograd/gradients.hpp"

namespace autograd::detail {

Tensors gradients_through(const std::function<Tensors(const Tensors&)>& composite, TensorSpan inputs,
                          const Backward& context) {
  // Each input gets a node of its own. Otherwise one that was computed from another would add to that one's gradient.
  Tensors aliases;
  Tensors wanted;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    aliases.push_back(inputs[i].view(inputs[i].shape()));
    if (context.needs[i]) wanted.push_back(aliases.back());
  }

  const Tensors outputs = composite(aliases);
  Tensors used;
  GradOptions options{.create_graph = true, .allow_unused = true};
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!context.grads[i].defined() || !outputs[i].requires_grad()) continue;
    used.push_back(outputs[i]);
    options.grad_outputs.push_back(context.grads[i]);
  }

  const Tensors found = grad(used, wanted, options);
  Tensors grads(inputs.size());
  for (std::size_t i = 0, next = 0; i < grads.size(); ++i) {
    if (context.needs[i]) grads[i] = found[next++];
  }
  return grads;
}

}  // namespace autograd::detail
