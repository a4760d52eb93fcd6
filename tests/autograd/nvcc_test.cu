// A user's CUDA file. Most of the test is that nvcc compiles it.
#include <autograd/autograd.hpp>

int main() {
  autograd::nn::Sequential model{autograd::nn::Linear{3, 2}, autograd::nn::Tanh{}};
  auto step = autograd::compile([&](const autograd::Tensor& x) { return model(x); });
  const autograd::Tensor y = step(autograd::ones({4, 3}));
  const bool is_right = fmt::format("{} {} {}", y.shape(), y.dtype(), y.device()) == "[4, 2] float32 cpu";
  fmt::print("1..1\n{} 1 a program that nvcc compiled runs a step and formats its result\n",
             is_right ? "ok" : "not ok");
}
