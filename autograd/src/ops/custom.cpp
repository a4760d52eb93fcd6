#include <algorithm>

#include "autograd/creation.hpp"
#include "autograd/custom_op.hpp"
#include "device/calls.hpp"
#include "device/gpu.hpp"
#include "ops/elementwise/copy.hpp"

namespace autograd {
namespace detail {
namespace {

std::vector<KernelArray> kernel_arrays(TensorSpan tensors) {
  std::vector<KernelArray> arrays;
  for (const Tensor& tensor : tensors)
    arrays.push_back({{tensor.shape(), tensor.dtype()}, data_of(tensor), tensor.numel()});
  return arrays;
}

struct Custom final : Op {
  Custom(CustomOp given, std::vector<double> settings) : definition(std::move(given)), numbers(std::move(settings)) {}
  CustomOp definition;
  std::vector<double> numbers;

  bool operator==(const Custom& other) const {
    return definition == other.definition &&
           std::ranges::equal(std::as_bytes(std::span{numbers}), std::as_bytes(std::span{other.numbers}));
  }
  [[nodiscard]] std::string_view name() const override { return definition.name; }

  [[nodiscard]] std::vector<Result> infer(TensorSpan inputs) const override {
    std::vector<ArraySpec> specs;
    for (const Tensor& input : inputs) specs.push_back({input.shape(), input.dtype()});
    specs = definition.results != nullptr ? definition.results(specs, numbers) : std::vector{specs[0]};
    require(!specs.empty(), name(), "expected its shape rule to give at least one result");
    std::vector<Result> results;
    results.reserve(specs.size());
    for (const auto& [shape, dtype] : specs) results.push_back({dense(shape, dtype, inputs[0].device())});
    return results;
  }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    KernelCall call{kernel_arrays(inputs), kernel_arrays(outputs), numbers, inputs[0].device()};
    if (call.device.is_cpu()) return definition.cpu(call);
    if constexpr (gpu::is_built) {
      gpu::with_queue(call.device, [&](const kernels::Queue& queue) {
        call.stream = queue.stream;
        definition.cuda(call);
        gpu::check_last_launch(name());
      });
    }
  }

  [[nodiscard]] Tensors save(TensorSpan inputs, TensorSpan outputs, const std::vector<bool>& /*needs*/) const override {
    Tensors all(inputs.begin(), inputs.end());
    all.insert(all.end(), outputs.begin(), outputs.end());
    return all;
  }

  [[nodiscard]] Tensors backward(const Backward& context) const override {
    if (definition.backward == nullptr) return Op::backward(context);
    const auto split = context.saved.begin() + std::ssize(context.inputs);
    GradientCall given{{}, {context.saved.begin(), split}, {split, context.saved.end()}, numbers};
    for (std::size_t k = 0; k < given.outputs.size(); ++k) {
      given.grads.push_back(k < context.grads.size() && context.grads[k].defined() ? context.grads[k]
                                                                                   : zeros_like(given.outputs[k]));
    }
    Tensors grads = definition.backward(given);
    require(grads.size() == given.inputs.size(), name(), "expected a gradient for each of {} inputs, got {}",
            given.inputs.size(), grads.size());
    for (std::size_t k = 0; k < grads.size(); ++k) {
      if (!grads[k].defined()) continue;
      require(grads[k].shape() == given.inputs[k].shape(), name(), "expected gradient {} to have shape {}, got {}", k,
              given.inputs[k].shape(), grads[k].shape());
    }
    return grads;
  }
};

}  // namespace
}  // namespace detail

using detail::require;

void* KernelArray::address_as(DType wanted) const {
  require(dtype == wanted, "KernelArray::data", "asked for {} elements, but they are {}", wanted, dtype);
  return address;
}

void KernelCall::run_erased(std::string_view source, const std::string& name, const KernelGrid& grid,
                            std::vector<void*> arguments, const std::vector<std::size_t>& sizes) const {
  require(device.is_cuda(), name, "a kernel from source needs a GPU, but the tensors are on the CPU");
  if constexpr (detail::gpu::is_built) {
    if (grid.blocks[0] > 0)
      detail::gpu::run(device, detail::SourceCall{std::string{source}, name, grid.blocks, grid.threads,
                                                  grid.shared_bytes, arguments.data(), sizes});
  }
}

std::vector<Tensor> CustomOp::operator()(const std::vector<Tensor>& inputs, std::vector<double> numbers) const {
  require(!inputs.empty(), name, "expected at least one tensor");
  const Device device = inputs[0].device();
  require((device.is_cuda() ? cuda : cpu) != nullptr, name, "it has no kernel for {}", device);
  detail::Tensors operands;
  for (const Tensor& input : inputs) operands.push_back(detail::packed(input));
  return detail::apply_all(detail::Custom{*this, std::move(numbers)}, operands);
}

}  // namespace autograd
