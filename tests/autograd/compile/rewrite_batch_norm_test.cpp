#include <memory>
#include <random>

#include "compile/rewrites.hpp"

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
      Tensor x = ag::randn(shape, options).contiguous(ag::MemoryFormat::channels_last).requires_grad_();
      parts->zero_grad();
      const Tensor y = network(*parts, x);
      y.backward(ag::randn_like(y));
      // One vector, since a bias that the next norm removes has a gradient of zero, and so no scale for its rounding.
      Tensors gradients;
      for (const Tensor& parameter : parts->parameters()) {
        if (parameter.grad().defined()) gradients.push_back(parameter.grad().flatten());
      }
      Tensors results{y, x.grad(), ag::cat(gradients)};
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
  // The two norms that are added share each of their kernels.
  CHECK(kernels_with(trace, "[multiply_add relu]") == 1);
  CHECK(kernels_with(trace, "[multiply_add multiply_add add relu le]") == 1);
  CHECK(kernels_with(trace, "[multiply_add add relu") == 2);
  CHECK(kernels_with(trace, "where sum") == 4);
  CHECK(steps_named(trace, "relu") + steps_named(trace, "where") + steps_named(trace, "sum") == 0);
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
  INFO(trace);
  CHECK(steps_named(trace, "relu") + steps_named(trace, "batch_norm") == 0);
}

DEVICE_TEST_CASE("a norm's result that only filter gradients keep alive is made again for them", "[rewrite]") {
  const auto network = [](Parts& parts, const Tensor& x) {
    const Tensor y = max_pool2d(relu(parts.unit(0, x)), 2);
    return parts.unit(1, y) + parts.unit(2, y);
  };
  const auto trace =
      trace_if_equal_to_eager(training(network, 3, {4, 8, 6, 6}, exact_on(device)), tolerance_on(device));
  // The buffer that the first convolution of the pooled images reads has no other use than in the second.
  const std::size_t start = trace.rfind('%', trace.find("float", trace.find("= convolution(", trace.find("relu"))));
  INFO(trace);
  CHECK(count_in(trace, trace.substr(start, trace.find(' ', start) + 1 - start)) == 3);
}

DEVICE_TEST_CASE("a batch norm of channels that fill no whole pack is fused too", "[rewrite]") {
  const auto trace =
      trace_if_equal_to_eager(training(residual_blocks, 5, {3, 6, 5, 7}, exact_on(device)), tolerance_on(device));
  CHECK(steps_named(trace, "batch_norm") + steps_named(trace, "relu") == 0);
}

DEVICE_TEST_CASE("random networks of batch norms give the same compiled and eagerly", "[rewrite]") {
  for (unsigned seed = 0; seed < (device.is_cpu() ? 60 : 6); ++seed) {
    CAPTURE(seed);
    const auto network = [seed](Parts& parts, const Tensor& x) {
      std::mt19937 engine{seed};
      parts.train();
      Tensors values{parts.unit(0, x)};
      const auto pick = [&] {
        return values[values.size() - 1 - (engine() % std::min<std::size_t>(values.size(), 3))];
      };
      for (int i = 0; i < 8; ++i) {
        const auto choice = engine();
        Tensor y = choice % 4 == 0 ? pick() : parts.unit(static_cast<int>(engine() % 6), values.back());
        if (choice % 3 == 0) y = y + pick();
        if (choice % 5 < 3) y = relu(y);
        if (choice % 11 == 0) parts.norms[engine() % 6].eval();
        if (choice % 7 == 0) y = max_pool2d(y, 3, {.stride = 1, .padding = 1});
        values.push_back(y);
      }
      return values.back() + pick();
    };
    trace_if_equal_to_eager(training(network, 6, {4, 8, 4, 4}, exact_on(device)), tolerance_on(device));
  }
}

namespace {

using Norm = std::function<Tensor(const Tensor&, double)>;

/// A way to join x and z.
using Join = std::function<Tensor(const Norm&, const Tensor&, const Tensor&)>;

/// The result and all gradients of `join`, for the operands x and z and an incoming gradient in two parts.
Tensors through(const Join& join, const Tensors& operands, ag::DType wide) {
  Tensors leaves{operands[0].detach().requires_grad_(), operands[1].detach().requires_grad_()};
  const Norm norm = [&](const Tensor& x, double scale) {
    const Tensor ramp = ag::linspace(0.5, 2, x.size(1), {wide, x.device()});
    leaves.push_back((ramp * scale).requires_grad_());
    leaves.push_back(((ramp - 1) / 4).requires_grad_());
    return batch_norm(x, {}, {}, {.weight = leaves.end()[-2], .bias = leaves.back(), .training = true});
  };
  Tensors results{join(norm, Tensor{leaves[0]}, Tensor{leaves[1]})};
  ((results[0] * operands[2]).sum() + (results[0] * operands[3]).sum()).backward();
  for (const Tensor& leaf : leaves) results.push_back(leaf.grad());
  return results;
}

/// `error_between` on the GPU, for large tensors.
double error_on_gpu(const Tensor& actual, const Tensor& expected) {
  return (actual - expected).abs().max().item<double>() / std::max(expected.abs().max().item<double>(), 1.0);
}

}  // namespace

TEST_CASE("the fused kernels match float64 in each type, over many blocks and with a mean far from zero",
          "[rewrite][gpu]") {
  NEEDS_GPU();
  const ag::Device gpu = ag::Device::cuda();
  const std::vector<Join> joins{
      {[](const Norm& norm, const Tensor& x, const Tensor& z) { return relu(norm(x, 1) + z); }},
      {[](const Norm& norm, const Tensor& x, const Tensor& z) { return relu(norm(x, 1) + norm(z, 20)); }},
      {[](const Norm& norm, const Tensor& x, const Tensor& z) { return relu(norm(z, 1)) + norm(x, 1); }},
  };
  // One pack; packs that do not divide a block; more than one tile; more rows than the grid covers at once.
  for (const Shape& shape : {Shape{41, 8, 1, 1}, Shape{7, 40, 9, 5}, Shape{3, 520, 6, 5}, Shape{37, 64, 56, 56}}) {
    for (const auto& [dtype, tolerance] : {std::pair{ag::float32, 2e-5}, {ag::float16, 1e-3}, {ag::bfloat16, 8e-3}}) {
      ag::manual_seed(3);
      const auto draw = [&] {
        return ag::randn(shape, {ag::float32, gpu}).contiguous(ag::MemoryFormat::channels_last);
      };
      // z keeps every sum clear of ReLU's corner, where rounding would decide the gradient.
      Tensors narrow{draw() + 30, (sign(draw()) * 20) + draw(), draw(), draw()};
      Tensors wide;
      for (Tensor& tensor : narrow) wide.push_back((tensor = tensor.to(dtype)).to(ag::float64));
      for (const Join& join : joins) {
        const Tensors expected = through(join, wide, ag::float64);
        auto step = ag::compile([&] { return through(join, narrow, ag::float32); });
        step();
        const Tensors results = step();
        CHECK(steps_named(step.trace(), "batch_norm_backward") == 0);
        for (std::size_t k = 0; k < results.size(); ++k) {
          CAPTURE(shape, ag::to_string(dtype), &join - joins.data(), k);
          CHECK(error_on_gpu(results[k], expected[k]) <= tolerance);
        }
      }
    }
  }
}

TEST_CASE("a large 1x1 convolution sums for its batch norm, also where a channel's mean is far from zero",
          "[rewrite][gpu]") {
  NEEDS_GPU();
  const ag::Device gpu = ag::Device::cuda();
  for (const ag::DType dtype : {ag::float16, ag::bfloat16}) {
    // Small whole numbers, so that the convolution is exact. Channel 0 has a mean of 200 and a deviation of 0.5.
    const Tensor x = ag::randint(2, {96, 56, 56, 64}, {.device = gpu}).to(dtype).permute({0, 3, 1, 2});
    const Tensor w = (ag::randint(3, {64, 64, 1, 1}, {.device = gpu}) - 1).to(dtype);
    x.select(1, 0).fill_(1);
    w.select(0, 0).zero_().narrow(0, 0, 2).copy_(ag::tensor({200, 1}, {.device = gpu}).view({2, 1, 1}));
    const auto run = [&](const Tensor& images, ag::DType wide) {
      const Tensors running{ag::zeros({64}, {wide, gpu}), ag::ones({64}, {wide, gpu})};
      const Tensor y = batch_norm(images, running[0], running[1], {.training = true, .momentum = 1});
      return Tensors{y, running[0], running[1]};
    };
    const Tensors expected = run(conv2d(x, w).to(ag::float64), ag::float64);
    auto step = ag::compile([&] { return run(conv2d(x, w), ag::float32); });
    step();
    const Tensors results = step();
    CHECK(kernels_with(step.trace(), "matmul mean") == (has_hopper() ? 1 : 0));
    CHECK(error_on_gpu(results[0], expected[0]) <= (dtype == ag::float16 ? 1e-3 : 8e-3));
    CHECK(error_on_gpu(results[1], expected[1]) <= 1e-5);
    CHECK((results[2] / expected[2] - 1).abs().max().item<double>() <= 1e-3);
  }
}
