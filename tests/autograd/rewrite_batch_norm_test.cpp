#include <memory>
#include <random>

#include "rewrites.hpp"

namespace {

/// Convolutions and batch norms, for a test to wire up.
struct Parts : nn::Module {
  explicit Parts(std::int64_t channels, int count) {
    for (int i = 0; i < count; ++i) {
      convolutions.append(nn::Conv2d{channels, channels, 1, {.bias = false}});
      norms.append(nn::BatchNorm2d{channels});
    }
    const ag::NoGradGuard no_grad;
    for (const nn::BatchNorm2d& norm : norms) {
      norm.weight.uniform_(0.5, 1.5);
      norm.bias.uniform_(-0.5, 0.5);
    }
  }

  void members(nn::Members& visit) override {
    visit.module("convolutions", convolutions);
    visit.module("norms", norms);
  }

  Tensor unit(int i, const Tensor& x) { return norms[i](convolutions[i](x)); }

  nn::ModuleList<nn::Conv2d> convolutions;
  nn::ModuleList<nn::BatchNorm2d> norms;
};

using Network = std::function<Tensor(Parts&, const Tensor&)>;

/// A forward and a backward pass, giving the output, every gradient and the running statistics.
MakeStep training(const Network& network, int units, const Shape& shape, ag::TensorOptions options) {
  return [=] {
    const auto parts = std::make_shared<Parts>(shape[1], units);
    parts->to(options.device);
    if (options.dtype == ag::float64) parts->to(ag::float64);
    return [=] {
      const bool is_half = options.dtype == ag::float16 || options.dtype == ag::bfloat16;
      const ag::AutocastGuard autocast{options.device, {is_half ? *options.dtype : ag::bfloat16, is_half}};
      Tensor x = ag::randn(shape, options).contiguous(ag::MemoryFormat::channels_last).requires_grad_();
      parts->zero_grad();
      const Tensor y = network(*parts, x);
      y.backward(ag::randn_like(y));
      Tensors results{y, x.grad()};
      for (const Tensor& parameter : parts->parameters()) {
        if (parameter.grad().defined()) results.push_back(parameter.grad());
      }
      for (const auto& [name, buffer] : parts->named_buffers()) results.push_back(buffer);
      return results;
    };
  };
}

/// A block with a normalised shortcut, and then two with plain ones, the last written with changes in place.
Tensor residual_blocks(Parts& parts, const Tensor& input) {
  const Tensor inner = parts.unit(1, relu(parts.unit(0, input)));
  Tensor x = relu(inner + parts.unit(2, input));
  x = relu(x + parts.unit(3, x));
  return parts.unit(4, x).add_(x).relu_() * 2;
}

ag::TensorOptions exact_on(ag::Device device) { return {device.is_cpu() ? ag::float64 : ag::float32, device}; }
double tolerance_on(ag::Device device) { return device.is_cpu() ? 1e-11 : 2e-5; }

}  // namespace

DEVICE_TEST_CASE("batch norm takes in the adds and ReLUs around it, forward and backward", "[rewrite]") {
  const auto trace =
      trace_if_equal_to_eager(training(residual_blocks, 5, {3, 24, 5, 7}, exact_on(device)), tolerance_on(device));
  INFO(trace);
  CHECK(steps_named(trace, "normalise_relu") == 1);
  CHECK(steps_named(trace, "normalise_both_add_relu") == 1);
  CHECK(steps_named(trace, "normalise_add_relu") == 2);
  CHECK(steps_named(trace, "add_mask_batch_norm_sums") == 2);
  CHECK(steps_named(trace, "batch_norm_gradient_and_output") == 1);
  CHECK(steps_named(trace, "relu") + steps_named(trace, "relu_backward") + steps_named(trace, "normalise") == 0);
  CHECK(count_in(trace, "on the side lane") >= 5);
}

DEVICE_TEST_CASE("a batch norm whose output is needed as it is keeps it", "[rewrite]") {
  const auto network = [](Parts& parts, const Tensor& x) {
    const Tensor y = parts.unit(0, x);
    const Tensor z = parts.unit(1, relu(y));
    return (z + z) * y;
  };
  const auto trace =
      trace_if_equal_to_eager(training(network, 2, {4, 8, 3, 3}, exact_on(device)), tolerance_on(device));
  CHECK(steps_named(trace, "normalise") == 2);
}

DEVICE_TEST_CASE("a batch norm of channels that fill no whole pack stays one op", "[rewrite]") {
  const auto trace =
      trace_if_equal_to_eager(training(residual_blocks, 5, {3, 6, 5, 7}, exact_on(device)), tolerance_on(device));
  CHECK(steps_named(trace, "batch_norm") == 5);
}

DEVICE_TEST_CASE("random networks of batch norms give the same compiled and eagerly", "[rewrite]") {
  for (unsigned seed = 0; seed < (device.is_cpu() ? 60 : 6); ++seed) {
    CAPTURE(seed);
    const auto network = [seed](Parts& parts, const Tensor& x) {
      std::mt19937 engine{seed};
      Tensors values{parts.unit(0, x)};
      const auto pick = [&] {
        return values[values.size() - 1 - (engine() % std::min<std::size_t>(values.size(), 3))];
      };
      for (int i = 0; i < 8; ++i) {
        const auto choice = engine();
        Tensor y = choice % 4 == 0 ? pick() : parts.unit(static_cast<int>(engine() % 6), values.back());
        if (choice % 3 == 0) y = y + pick();
        if (choice % 5 < 3) y = relu(y);
        if (choice % 7 == 0) y = max_pool2d(y, 3, {.stride = 1, .padding = 1});
        values.push_back(y);
      }
      return values.back() + pick();
    };
    trace_if_equal_to_eager(training(network, 6, {4, 8, 4, 4}, exact_on(device)), tolerance_on(device));
  }
}

namespace {

/// relu(norm(x) + z) and its gradients, for a fixed incoming gradient in two parts.
Tensors normalised_sum(const Tensor& input, const Tensor& residual, const Tensors& incoming, ag::DType wide) {
  Tensor x = input.detach().requires_grad_();
  Tensor z = residual.detach().requires_grad_();
  Tensor weight = ag::linspace(0.5, 2, x.size(1), {wide, x.device()}).requires_grad_();
  Tensor bias = ag::linspace(-1, 1, x.size(1), {wide, x.device()}).requires_grad_();
  const Tensor y = relu(batch_norm(x, {}, {}, {.weight = weight, .bias = bias, .training = true}) + z);
  ((y * incoming[0]).sum() + (y * incoming[1]).sum()).backward();
  return {y, x.grad(), z.grad(), weight.grad(), bias.grad()};
}

}  // namespace

TEST_CASE("the fused kernels match float64 in each type, over many blocks and with a mean far from zero",
          "[rewrite][gpu]") {
  NEEDS_GPU();
  const ag::Device gpu = ag::Device::cuda();
  // One pack; packs that do not divide a block; more than one tile; more rows than the grid covers at once.
  for (const Shape& shape : {Shape{5, 8, 1, 1}, Shape{7, 40, 9, 5}, Shape{3, 520, 6, 5}, Shape{37, 64, 56, 56}}) {
    for (const auto& [dtype, tolerance] : {std::pair{ag::float32, 2e-5}, {ag::float16, 1e-3}, {ag::bfloat16, 8e-3}}) {
      CAPTURE(shape, ag::to_string(dtype));
      ag::manual_seed(3);
      const auto draw = [&] {
        return ag::randn(shape, {ag::float32, gpu}).contiguous(ag::MemoryFormat::channels_last);
      };
      // The residual keeps every sum clear of ReLU's corner, where rounding would decide the gradient.
      const Tensors narrow{(draw() + 30).to(dtype), (sign(draw()) * 20).to(dtype), draw().to(dtype), draw().to(dtype)};
      Tensors wide;
      for (const Tensor& tensor : narrow) wide.push_back(tensor.to(ag::float64));
      const Tensors expected = normalised_sum(wide[0], wide[1], {wide[2], wide[3]}, ag::float64);

      auto step =
          ag::compile([&] { return normalised_sum(narrow[0], narrow[1], {narrow[2], narrow[3]}, ag::float32); });
      step();
      const Tensors results = step();
      CHECK(steps_named(step.trace(), "add_mask_batch_norm_sums") == 1);
      for (std::size_t k = 0; k < results.size(); ++k) {
        CAPTURE(k);
        const double scale = expected[k].abs().max().item<double>();
        CHECK((results[k] - expected[k]).abs().max().item<double>() <= tolerance * std::max(scale, 1.0));
      }
    }
  }
}
