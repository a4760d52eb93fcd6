// Whole steps of networks, each with a twin in peers/step_torch.py.
#pragma once

#include <autograd/modes.hpp>
#include <autograd/nn/module.hpp>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace bench {

struct Workload {
  using Step = std::function<autograd::Tensor(const autograd::Tensor&, const autograd::Tensor&)>;

  std::shared_ptr<autograd::nn::Module> model;
  autograd::Tensor inputs;
  autograd::Tensor labels;
  Step step;  ///< Returns the loss, or for inference the logits or the next token.
  bool trains = true;
  /// Whether it is a token of decoding. That always assumes static, and the host reads each before it asks for the
  /// next.
  bool decodes = false;
};

const std::vector<std::string>& workload_names();

/// For inference, autocast's type is the model's. Unless it `drops`, the model has no dropout of any kind.
Workload make_workload(const std::string& name, autograd::AutocastOptions autocast, autograd::Device device,
                       bool drops);

}  // namespace bench
