// An op with kernels of its own, inside a compiled training step: snake(x) = x + sin(a x)^2 / a.

#include <fmt/format.h>

#include <autograd/autograd.hpp>
#include <cmath>

namespace ag = autograd;

namespace {

constexpr const char* source = R"(
extern "C" __global__ void snake(const float* x, float* y, long long count, float a) {
  const long long i = blockIdx.x * 256LL + threadIdx.x;
  if (i < count) y[i] = x[i] + sinf(a * x[i]) * sinf(a * x[i]) / a;
})";

void snake_on_gpu(const ag::KernelCall& call) {
  // Any launch on call.stream would do here, such as that of a kernel which nvcc has built.
  const std::int64_t count = call.inputs[0].numel;
  call.run_source(source, "snake", {.blocks = {static_cast<unsigned>((count + 255) / 256)}, .threads = {256}},
                  call.inputs[0].data<float>(), call.outputs[0].data<float>(), count,
                  static_cast<float>(call.numbers[0]));
}

void snake_on_cpu(const ag::KernelCall& call) {
  const float* const x = call.inputs[0].data<float>();
  auto* const y = call.outputs[0].data<float>();
  const auto a = static_cast<float>(call.numbers[0]);
  for (std::int64_t i = 0; i < call.inputs[0].numel; ++i) y[i] = x[i] + (std::sin(a * x[i]) * std::sin(a * x[i]) / a);
}

std::vector<ag::Tensor> snake_gradient(const ag::GradientCall& given) {
  return {given.grads[0] * (1 + sin(2 * given.numbers[0] * given.inputs[0]))};
}

}  // namespace

int main() {
  const ag::CustomOp snake{.name = "snake", .cuda = snake_on_gpu, .cpu = snake_on_cpu, .backward = snake_gradient};

  const ag::Device device = ag::default_device();
  ag::manual_seed(0);
  ag::nn::Linear first{1, 64};
  ag::nn::Linear second{64, 1};
  first.to(device);
  second.to(device);
  ag::optim::Adam adam{std::vector{first.weight, first.bias, second.weight, second.bias}, {.lr = 0.02}};

  auto step = ag::compile([&](const ag::Tensor& x) {
    const ag::Tensor loss = mse_loss(second(snake({first(x)}, {2.0})[0]), sin(3 * x));
    adam.zero_grad();
    loss.backward();
    adam.step();
    return loss;
  });
  for (int i = 0; i <= 300; ++i) {
    const ag::Tensor loss = step(ag::randn({256, 1}, {.device = device}));
    if (i % 100 == 0) fmt::print("loss {:.4f}\n", loss.item<float>());
  }
}
