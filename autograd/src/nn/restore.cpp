#include "nn/restore.hpp"

#include <unordered_set>

#include "autograd/modes.hpp"
#include "base/check.hpp"
#include "core/tensor_impl.hpp"

namespace autograd::detail {

void take_memory(const Tensor& tensor, const Tensor& value, const Tensor& grad) {
  TensorImpl& impl = *tensor.impl();
  impl.is_view = impl.is_view && impl.storage == value.impl()->storage;
  impl.storage = value.impl()->storage;
  impl.layout = value.impl()->layout;
  impl.grad = grad;
}

nn::IncompatibleKeys restore(std::string_view owner, const StateDict& own, const StateDict& state,
                             nn::LoadOptions options) {
  nn::IncompatibleKeys keys;
  std::vector<std::string> problems;
  std::unordered_set<const void*> given;
  for (const auto& [name, tensor] : state) {
    if (!own.contains(name)) {
      keys.unexpected_keys.push_back(name);
      if (options.strict) problems.push_back(fmt::format("unexpected key '{}'", name));
      continue;
    }
    const Tensor& target = own.at(name);
    given.insert(target.impl().get());
    if (options.assign && is_floating_point(tensor.dtype()) != is_floating_point(target.dtype()))
      problems.push_back(
          fmt::format("key '{}' has type {}, expected one like {}", name, tensor.dtype(), target.dtype()));
    if (tensor.shape() == target.shape()) continue;
    keys.mismatched_keys.push_back(name);
    if (!options.ignore_mismatched_sizes) {
      problems.push_back(fmt::format("key '{}' has shape {}, expected {}", name, tensor.shape(), target.shape()));
    }
  }
  for (const auto& [name, tensor] : own) {
    if (given.contains(tensor.impl().get())) continue;
    keys.missing_keys.push_back(name);
    if (options.strict) problems.push_back(fmt::format("missing key '{}'", name));
  }
  require(problems.empty(), "load_state_dict", "the state does not fit the {}:\n  {}", owner,
          fmt::to_string(fmt::join(problems, "\n  ")));

  const NoGradGuard no_grad;
  for (const auto& [name, tensor] : own) {
    if (!state.contains(name) || state.at(name).shape() != tensor.shape()) continue;
    options.assign ? take_memory(tensor, state.at(name), {}) : static_cast<void>(tensor.copy_(state.at(name)));
  }
  return keys;
}

}  // namespace autograd::detail
