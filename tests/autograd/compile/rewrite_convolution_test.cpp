// The compile passes around convolutions: few input channels, and batch norm folded for inference.
#include "compile/every_rewrite.hpp"

namespace {

enum class Widening : std::uint8_t { by_default, everywhere };

/// Checks a convolution's value and gradients, compiled against eager, and gives the trace.
std::string check_training(const Tensor& x, const Shape& filters, const ag::Conv2dOptions& options,
                           std::optional<ag::DType> autocast, double tolerance,
                           Widening widening = Widening::by_default) {
  const Tensor w = ag::randn(filters, {x.dtype(), x.device(), true});
  const auto function = [&](const Tensor& images) {
    const ag::AutocastGuard guard{x.device(), {.dtype = autocast, .enabled = autocast.has_value()}};
    const Tensor y = conv2d(images, w, options);
    w.set_grad({});
    y.backward(y.detach());
    return Tensors{y.detach(), w.grad()};
  };
  const Tensors expected = function(x);
  const auto check = [&](auto step) {
    step(x * 0);
    const Tensors actual = step(x);
    CHECK(error_between(actual[0], expected[0]) < tolerance);
    CHECK(error_between(actual[1], expected[1]) < tolerance);
    return step.trace();
  };
  return widening == Widening::everywhere ? check(EveryRewrite{function}) : check(ag::compile(function));
}

/// Each way in which a batch norm can end: with a ReLU, bare, and with a residual and a ReLU.
struct Block : nn::Module {
  nn::Conv2d conv1{3, 16, 3, {.stride = 2, .padding = 1}};
  nn::Conv2d conv2{16, 16, 3, {.padding = 1, .bias = false}};
  nn::Conv2d conv3{16, 16, 1, {.bias = false}};
  std::array<nn::BatchNorm2d, 3> norms{nn::BatchNorm2d{16}, nn::BatchNorm2d{16, {.eps = 0.5}}, nn::BatchNorm2d{16}};

  Tensor operator()(const Tensor& images) const {
    const Tensor x = norms[0](conv1(images)).relu();
    const Tensor y = norms[1](conv2(x));
    return (norms[2](conv3(x)) + y).relu();
  }

  void members(nn::Members& visit) override {
    visit.module("conv1", conv1);
    visit.module("conv2", conv2);
    visit.module("conv3", conv3);
    for (std::size_t i = 0; i < norms.size(); ++i) visit.module(std::to_string(i), norms[i]);
  }
};

void scramble(nn::Module& module) {
  for (const auto& [key, value] : module.state_dict()) {
    if (is_floating_point(value.dtype())) value.uniform_(key.ends_with("running_var") ? 0.1 : -0.5, 0.5);
  }
}

}  // namespace

DEVICE_TEST_CASE("a convolution of few channels gives the same when it is widened", "[compile][convolution]") {
  ag::manual_seed(1);
  const auto check = [&](const Shape& images, const Shape& filters, const ag::Conv2dOptions& options) {
    CAPTURE(images, filters);
    const std::string trace =
        check_training(ag::randn(images, {ag::float64, device}), filters, options, {}, 1e-12, Widening::everywhere);
    CHECK(steps_named(trace, "space_to_depth") == 2);
  };
  check({2, 3, 16, 13}, {4, 3, 7, 7}, {.stride = 2, .padding = 3});
  check({2, 3, 9, 16}, {4, 3, 7, 7}, {.stride = 2, .padding = 3});
  check({2, 3, 8, 12}, {4, 3, 7, 7}, {.stride = 2, .padding = 3});
  check({2, 1, 5, 8}, {3, 1, 3, 3}, {.padding = 1});
  check({2, 1, 6, 5}, {3, 1, 3, 3}, {.padding = 1});
  check({1, 3, 9, 11}, {2, 3, 4, 3}, {.stride = {4, 3}});
  check({2, 2, 9, 8}, {2, 2, 3, 3}, {.stride = 2, .padding = {2, 1}, .dilation = {2, 1}});
  check({2, 3, 7, 7}, {2, 3, 1, 5}, {.stride = {2, 3}, .padding = {1, 0}});
}

DEVICE_TEST_CASE("a widened convolution spreads no NaN or infinity", "[compile][convolution]") {
  const bool is_folded = GENERATE(false, true);
  const auto [channels, size, stride, dilation] =
      GENERATE(table<int, int, int, int>({{3, 7, 2, 1}, {1, 3, 1, 1}, {3, 1, 1, 1}, {2, 3, 2, 2}, {7, 5, 3, 1}}));
  CAPTURE(is_folded, channels, size, stride);
  ag::manual_seed(4);
  const ag::NoGradGuard no_grad;
  nn::Conv2d convolution{channels, 40, size, {.stride = stride, .padding = size / 2, .dilation = {dilation, 1}}};
  nn::BatchNorm2d norm{40};
  norm.eval();
  const Tensor chance = ag::rand({3, channels, 21, 16 * stride}) * channels * size * size;
  const Tensor x = ag::randn(chance.shape())
                       .masked_fill(chance < 0.3, INFINITY)
                       .masked_fill(chance < 0.2, -INFINITY)
                       .masked_fill(chance < 0.1, NAN);
  Tensor residual = ag::randn(convolution(x).shape()).contiguous(ag::MemoryFormat::channels_last);
  const auto function = [&](const Tensor& images) {
    return Tensors{is_folded ? relu(norm(convolution(images)) + residual) : convolution(images)};
  };
  const Tensor expected = function(x)[0];
  const Tensor is_odd = expected.isfinite() == 0;
  REQUIRE(expected.isnan().any().item<bool>());
  REQUIRE(expected.isinf().any().item<bool>());

  const ag::DType dtype = device.is_cuda() ? ag::bfloat16 : ag::float32;
  for (nn::Module* module : std::array<nn::Module*, 2>{&convolution, &norm}) module->to(device), module->to(dtype);
  residual = residual.to(device).to(dtype);
  EveryRewrite step{function};
  const Tensor actual = step(x.to(device).to(dtype))[0].to(ag::float32).cpu();
  CHECK(steps_named(step.trace(), "space_to_depth") == 2);
  CHECK(steps_named(step.trace(), "convolution_bias_relu") == (is_folded ? 1 : 0));
  CHECK(equal(actual.isnan(), expected.isnan()));
  CHECK(equal(actual.isinf(), expected.isinf()));
  CHECK(error_between(actual.masked_fill(is_odd, 0), expected.masked_fill(is_odd, 0)) <
        (device.is_cuda() ? 0x1p-6 : 1e-5));
}

TEST_CASE("on a GPU, few channels of a half type are widened by default", "[compile][convolution][gpu]") {
  NEEDS_GPU();
  ag::manual_seed(2);
  const Tensor x = ag::randn({4, 3, 30, 32}, {.device = ag::Device::cuda()});
  const ag::Conv2dOptions stem{.stride = 2, .padding = 3};
  CHECK(steps_named(check_training(x, {64, 3, 7, 7}, stem, ag::float16, 0x1p-8), "space_to_depth") == 2);
  CHECK(steps_named(check_training(x, {64, 3, 7, 7}, stem, ag::bfloat16, 0x1p-5), "space_to_depth") == 2);
}

// racecheck takes minutes over cuDNN's kernels here, and space_to_depth has no shared memory.
TEST_CASE("many images are widened", "[compile][convolution][gpu][no_racecheck]") {
  NEEDS_GPU();
  ag::manual_seed(2);
  const ag::Conv2dOptions stem{.stride = 2, .padding = 3};
  // Enough for a thread of space_to_depth to take several rows, the last time fewer.
  const Tensor many = ag::randn({100, 3, 224, 224}, {.device = ag::Device::cuda()});
  CHECK(steps_named(check_training(many, {8, 3, 7, 7}, stem, ag::bfloat16, 0x1p-5), "space_to_depth") == 2);
}

TEST_CASE("a large convolution gives the same whichever engine is the fastest", "[compile][convolution][gpu]") {
  NEEDS_GPU();
  const Tensor images = ag::randn({9, 96, 48, 50}, {ag::bfloat16, ag::Device::cuda()});
  const Tensor filters = ag::randn({40, 96, 3, 3}, {ag::bfloat16, ag::Device::cuda()}) / 32;
  const auto passes = [&](ag::DType dtype) {
    const Tensor x = images.to(dtype).detach().requires_grad_();
    const Tensor w = filters.to(dtype).detach().requires_grad_();
    const Tensor y = conv2d(x, w, {.padding = 1});
    y.square().sum().backward();
    return Tensors{y.detach(), x.grad(), w.grad()};
  };
  const Tensors results = ag::compile([&] { return passes(ag::bfloat16); })();
  const Tensors exact = passes(ag::float64);
  for (std::size_t k = 0; k < exact.size(); ++k) CHECK(error_between(results[k], exact[k]) < 0x1p-6);
}

TEST_CASE("other convolutions are not widened", "[compile][convolution]") {
  const auto is_widened = [](const Shape& images, const Shape& filters, std::int64_t groups, Widening widening) {
    return steps_named(check_training(ag::randn(images), filters, {.groups = groups}, {}, 1e-5, widening),
                       "space_to_depth") > 0;
  };
  CHECK_FALSE(is_widened({1, 3, 4, 4}, {2, 3, 3, 3}, 1, Widening::by_default));
  CHECK_FALSE(is_widened({1, 8, 4, 4}, {2, 8, 3, 3}, 1, Widening::everywhere));
  CHECK_FALSE(is_widened({1, 2, 4, 4}, {2, 1, 3, 3}, 2, Widening::everywhere));
}

TEST_CASE("an image that changes between two convolutions is widened twice", "[compile][convolution]") {
  const Tensor w = ag::randn({2, 3, 2, 2});
  const auto function = [&](const Tensor& images) {
    const Tensor x = images.contiguous(ag::MemoryFormat::channels_last);
    const Tensor before = conv2d(x, w, {.stride = 2});
    x.mul_(3);
    return Tensors{before + conv2d(x, w, {.stride = 2})};
  };
  const Tensor x = ag::randn({2, 3, 4, 4});
  EveryRewrite step{function};
  CHECK(error_between(step(x)[0], function(x)[0]) < 1e-5);
  CHECK(steps_named(step.trace(), "space_to_depth") == 4);
}

DEVICE_TEST_CASE("folded batch norms give the eager result, also after the weights change", "[compile][convolution]") {
  const auto [dtype, tolerance] =
      GENERATE(std::pair{ag::float64, 1e-12}, std::pair{ag::float32, 1e-5}, std::pair{ag::float16, 0x1p-7});
  INFO(to_string(dtype));
  ag::manual_seed(3);
  Block block;
  block.to(device);
  block.to(dtype);
  block.eval();
  const ag::NoGradGuard no_grad;
  auto step = ag::compile([&](const Tensor& images) { return block(images); });
  for (int call = 0; call < 3; ++call) {
    scramble(block);
    const Tensor images = ag::randn({2, 3, 10, 9}, {dtype, device});
    CHECK(error_between(step(images), block(images)) < tolerance);
  }
  // The CPU widens half types between the steps, which leaves no chain to fold.
  if (device.is_cpu() && dtype == ag::float16) return;
  INFO(step.trace());
  CHECK(steps_named(step.trace(), "convolution_bias_relu") == 2);
  CHECK(steps_named(step.trace(), "convolution_bias") == 1);
  CHECK(steps_named(step.trace(), "batch_norm_inference") == 0);
  for (const ag::Profile::Step& launched : step.profile().steps) CHECK(launched.op != "sqrt");
}

DEVICE_TEST_CASE("a folded convolution is widened, with its bias and its residual", "[compile][convolution]") {
  nn::Sequential unit{nn::Conv2d{3, 3, 3, {.padding = 1}}, nn::BatchNorm2d{3}};
  unit.to(device);
  unit.eval();
  const ag::NoGradGuard no_grad;
  const auto function = [&](const Tensor& images) {
    const Tensor x = images.contiguous(ag::MemoryFormat::channels_last);
    return Tensors{relu(unit(x) + x)};
  };
  EveryRewrite step{function};
  for (int call = 0; call < 2; ++call) {
    scramble(unit);
    const Tensor images = ag::randn({2, 3, 5, 8}, {.device = device});
    CHECK(error_between(step(images)[0], function(images)[0]) < 1e-5);
  }
  CHECK(steps_named(step.trace(), "space_to_depth") == 2);
  CHECK(steps_named(step.trace(), "convolution_bias_relu") == 1);
  // The image's copy, its widening and the convolution: all work on the weights is hoisted.
  CHECK(step.step_count() == 3);
}

DEVICE_TEST_CASE("a batch norm folds into convolutions of other ranks", "[compile][convolution]") {
  const auto check = [&](nn::Sequential model, const Shape& shape) {
    model.to(device);
    model.eval();
    scramble(model);
    const ag::NoGradGuard no_grad;
    auto step = ag::compile([&](const Tensor& x) { return model(x); });
    const Tensor x = ag::randn(shape, {.device = device});
    CHECK(error_between(step(x), model(x)) < 1e-5);
    CHECK(steps_named(step.trace(), "convolution_bias_relu") == 1);
  };
  check(nn::Sequential{nn::Conv1d{4, 6, 3, {.groups = 2}}, nn::BatchNorm1d{6}, nn::ReLU{}}, {2, 4, 8});
  check(nn::Sequential{nn::Conv3d{2, 3, 2}, nn::BatchNorm3d{3}, nn::ReLU{}}, {2, 2, 3, 4, 3});
}

TEST_CASE("training with batch norms in eval mode gives the eager gradients", "[compile][convolution]") {
  const bool frozen = GENERATE(false, true);
  Block block;
  block.to(ag::float64);
  block.eval();
  scramble(block);
  for (nn::BatchNorm2d& norm : block.norms) norm.requires_grad_(!frozen);
  const auto function = [&](const Tensor& images) {
    block.zero_grad();
    block(images).pow(2).sum().backward();
    return block.conv1.weight.grad().clone();
  };
  auto step = ag::compile(function);
  const Tensor images = ag::randn({2, 3, 6, 6}, {ag::float64});
  CHECK(error_between(step(images), function(images)) < 1e-12);
  // The gradient of a batch norm's weight reads the convolution's result, so that must then be kept.
  CHECK(steps_named(step.trace(), "batch_norm_inference") == (frozen ? 0 : 3));
}

DEVICE_TEST_CASE("a folded convolution keeps a NaN through its ReLU", "[compile][convolution]") {
  const ag::NoGradGuard no_grad;
  for (const ag::DType dtype :
       device.is_cpu() ? std::vector{ag::float32} : std::vector{ag::float32, ag::float16, ag::bfloat16}) {
    for (const bool has_residual : {false, true}) {
      CAPTURE(ag::to_string(dtype), has_residual);
      nn::Sequential unit{nn::Conv2d{32, 32, 1}, nn::BatchNorm2d{32}};
      scramble(unit);
      unit.to(device);
      unit.to(dtype);
      unit.eval();
      const Tensor x = ag::randn({2, 32, 8, 8}, {dtype, device}).contiguous(ag::MemoryFormat::channels_last);
      x[1][5][2][3].fill_(NAN);
      auto compiled = ag::compile([&](const Tensor& in) { return relu(has_residual ? unit(in) + in : unit(in)); });
      const Tensor y = compiled(x);
      INFO(compiled.trace());
      CHECK(count_in(compiled.trace(), "relu]") == 0);
      CHECK(y[1].select(1, 2).select(1, 3).isnan().all().item<bool>());
      CHECK(y.isnan().sum().item<std::int64_t>() == 32);
    }
  }
}
