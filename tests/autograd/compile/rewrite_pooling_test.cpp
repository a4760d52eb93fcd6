// Max pooling moved before the ReLU, and the bias or the batch norm, that it follows.
#include <memory>
#include <sstream>

#include "compile/rewrites.hpp"

namespace {

constexpr auto channels_last = ag::MemoryFormat::channels_last;

/// A batch norm whose weights are negative, zero and positive.
nn::BatchNorm2d mixed_norm(std::int64_t channels, ag::TensorOptions where) {
  nn::BatchNorm2d norm{channels};
  norm.weight.detach().copy_((ag::arange(channels) * 2.4).sin() * (ag::arange(channels) != 5));
  norm.bias.detach().uniform_(0.1, 0.5);
  norm.to(where.device);
  if (where.dtype == ag::float64) norm.to(ag::float64);
  return norm;
}

using Tail = std::function<Tensor(const Tensor&)>;

/// Checks `tail(norm(x))` and its gradients, and gives the trace.
std::string check_training(ag::Device device, const Tail& tail) {
  const ag::TensorOptions where{device.is_cpu() ? ag::float64 : ag::float32, device};
  const MakeStep make = [=] {
    const auto norm = std::make_shared<nn::BatchNorm2d>(mixed_norm(16, where));
    return [=] {
      const Tensor x = ag::randn({3, 16, 7, 6}, where).contiguous(channels_last).requires_grad_();
      norm->zero_grad();
      const Tensor y = tail((*norm)(x));
      y.backward(ag::randn_like(y));
      return Tensors{y, x.grad(), norm->weight.grad(), norm->bias.grad(), norm->running_var};
    };
  };
  return trace_if_equal_to_eager(make, device.is_cpu() ? 1e-11 : 2e-5);
}

bool pools_first(const std::string& trace) {
  return steps_named(trace, "max_pool_before_norm") == 1 && steps_named(trace, "max_pool_batch_norm_gradient") == 1 &&
         steps_named(trace, "max_pool_backward") == 0;
}

}  // namespace

DEVICE_TEST_CASE("a max pooling goes before its batch norm, whatever the weights' signs", "[rewrite]") {
  const nn::MaxPool2d overlapping{3, {.stride = 2, .padding = 1}};
  CHECK(pools_first(check_training(device, [&](const Tensor& y) { return overlapping(relu(y)); })));
  CHECK(pools_first(check_training(device, [](const Tensor& y) { return max_pool2d(relu(y), 2); })));
  CHECK(pools_first(check_training(device, [](const Tensor& y) { return adaptive_max_pool2d(y, {3, 4}); })));
  const std::string used_twice = check_training(device, [&](const Tensor& y) {
    const Tensor pooled = overlapping(relu(y));
    return pooled.sin() + pooled.cos();
  });
  CHECK(pools_first(used_twice));
}

DEVICE_TEST_CASE("a max pooling goes before a bias and a ReLU, which then see only the winners", "[rewrite]") {
  const auto [has_bias, has_relu] = GENERATE(std::pair{true, true}, std::pair{true, false}, std::pair{false, true});
  const ag::TensorOptions where{ag::float64, device};
  const MakeStep make = [=, has_bias = has_bias, has_relu = has_relu] {
    return [=] {
      const Tensor x = ag::randn({3, 16, 7, 6}, where).contiguous(channels_last).requires_grad_();
      const Tensor bias = (ag::randn({16, 1, 1}, where) - 1).requires_grad_();
      const Tensor linear = has_bias ? x + bias : x;
      const Tensor y = max_pool2d(has_relu ? relu(linear) : linear, 3, {.stride = 2, .padding = 1});
      (y * ag::randn_like(y) * bias).sum().backward();
      return Tensors{y.detach(), x.grad(), bias.grad()};
    };
  };
  std::istringstream trace{trace_if_equal_to_eager(make, 1e-12)};
  INFO(trace.str());
  int whole = 0;
  for (std::string line; std::getline(trace, line);) {
    const bool is_whole = count_in(line, "[3,16,7,6]") + count_in(line, "126,16]") + count_in(line, "[2016]") > 0;
    whole += is_whole && (count_in(line, "relu") + count_in(line, "add") + count_in(line, "sum") > 0) ? 1 : 0;
  }
  CHECK(whole == 0);
}

TEST_CASE("a max pooling stays where it is if moving it would change a value or save nothing", "[rewrite]") {
  const auto moves = [](const Tail& tail) {
    return steps_named(check_training(ag::Device::cpu(), tail), "max_pool_before_norm") > 0;
  };
  CHECK_FALSE(moves([](const Tensor& y) { return max_pool2d(relu(y), 2, {.dilation = 2}); }));
  CHECK_FALSE(moves([](const Tensor& y) { return max_pool2d(y.abs(), 2); }));
  CHECK_FALSE(moves([](const Tensor& y) {
    const Tensor rectified = relu(y);
    return max_pool2d(rectified, 2) + avg_pool2d(rectified, 2);
  }));
}

TEST_CASE("the unrolled kernels pool before a batch norm as float64 does after it", "[rewrite][gpu]") {
  NEEDS_GPU();
  const auto [dtype, tolerance] = GENERATE(std::pair{ag::float16, 1e-3}, std::pair{ag::bfloat16, 8e-3});
  const ag::Device gpu = ag::Device::cuda();
  for (const nn::MaxPool2d& pool : {nn::MaxPool2d{3, {.stride = 2, .padding = 1}}, nn::MaxPool2d{2}}) {
    ag::manual_seed(7);
    const Tensor images = ag::randn({5, 24, 13, 18}).to(dtype).contiguous(channels_last);
    const Tensor incoming = ag::randn_like(pool(images));
    const auto step_for = [&](ag::TensorOptions where) {
      ag::manual_seed(8);
      return [&, norm = mixed_norm(24, where), x = images.to(*where.dtype).to(where.device).detach().requires_grad_(),
              dy = incoming.to(*where.dtype).to(where.device)] {
        const Tensor y = pool(relu(norm(x)));
        return ag::cat({y.detach().flatten(), ag::grad({y}, {x}, {.grad_outputs = {dy}})[0].flatten()});
      };
    };
    auto step = ag::compile(step_for({dtype, gpu}));
    CHECK(error_between(step(), step_for({ag::float64})()) < tolerance);
    CHECK(pools_first(step.trace()));
  }
}
