// The convolution and batch norm layers of every rank.
#include <cmath>

#include "helpers.hpp"

DEVICE_TEST_CASE("a gradient penalty through every kind of image layer is PyTorch's", "[image_layers]") {
  nn::Sequential model{nn::Conv2d{2, 4, 3, {.padding = 1, .padding_mode = nn::PaddingMode::reflect}},
                       nn::BatchNorm2d{4},
                       nn::Tanh{},
                       nn::MaxPool2d{3, {.stride = 2, .padding = 1}},
                       nn::ConvTranspose2d{4, 2, 2, {.stride = 2}},
                       nn::Upsample{{.scale_factor = 1.5, .mode = ag::InterpolateMode::bilinear}},
                       nn::Conv2d{2, 2, 2, {.padding = "same", .padding_mode = nn::PaddingMode::circular}},
                       nn::Tanh{},
                       nn::AvgPool2d{2}};
  model.to(ag::float64);
  model.to(device);
  model.load_state_dict(pytorch_under("penalty/state/"));
  const Tensor x = pytorch().at("penalty/x").to(device).detach().requires_grad_();
  ag::grad({model(x).sum()}, {x}, {.create_graph = true})[0].pow(2).sum().backward();
  CHECK(error_between(x.grad(), pytorch().at("penalty/dx")) < 1e-12);
  for (const auto& [key, parameter] : model.named_parameters()) {
    INFO(key);
    // The batch norm cancels the bias before it.
    CHECK(error_between(parameter.grad(), pytorch().at("penalty/grad/" + key), key == "0.bias" ? 1 : 0) < 1e-12);
  }
}

DEVICE_TEST_CASE("with no momentum, batch norm keeps PyTorch's average of all batches", "[image_layers]") {
  const bool compiled = GENERATE(false, true);
  nn::BatchNorm1d norm{3, {.momentum = std::nullopt}};
  norm.to(ag::float64);
  norm.to(device);
  auto step = ag::compile([&](const Tensor& batch) { return norm(batch); });
  for (const Tensor& batch : pytorch().at("cumulative/batches").to(device).unbind(0))
    compiled ? step(batch) : norm(batch);
  CHECK(norm.num_batches_tracked.item<int>() == 4);
  norm(ag::zeros({0, 3}, {ag::float64, device}));
  CHECK(error_between(norm.running_mean, pytorch().at("cumulative/running_mean")) < 1e-12);
  CHECK(error_between(norm.running_var, pytorch().at("cumulative/running_var")) < 1e-12);
}

DEVICE_TEST_CASE("without running statistics, batch norm uses the batch's in eval mode too", "[image_layers]") {
  nn::BatchNorm3d norm{1, {.eps = 0, .affine = false, .track_running_stats = false}};
  norm.eval();
  CHECK(norm.state_dict().empty());
  const Tensor x = ag::tensor({3, 7}, {ag::float64, device}).view({1, 1, 2, 1, 1});
  CHECK(error_between(norm(x).flatten(), ag::tensor({-1, 1})) < 1e-12);
}

DEVICE_TEST_CASE("batch norm takes more samples than cuDNN's classic calls do", "[image_layers]") {
  nn::BatchNorm1d norm{1, {.momentum = 1}};
  norm.to(device);
  const Tensor signs = (ag::arange(140000, {.device = device}) < 70000).view({-1, 1}) * 2.0 - 1;
  CHECK(error_between(norm((signs * 3) + 5), signs) < 1e-4);
  norm.eval();
  CHECK(error_between(norm((signs * 3) + 5), signs) < 1e-4);
}

DEVICE_TEST_CASE("a 3-D convolution of many tiles equals a sum of 2-D ones", "[image_layers]") {
  ag::manual_seed(1);
  const Tensor x = ag::randn({3, 8, 6, 17, 15}, {ag::float64, device, true});
  const Tensor w = ag::randn({16, 8, 2, 3, 3}, {ag::float64, device, true});
  std::vector<Tensor> planes(5);
  for (std::int64_t k = 0; k < 5; ++k) {
    planes[k] = conv2d(x.select(2, k), w.select(2, 0), {.padding = 1}) +
                conv2d(x.select(2, k + 1), w.select(2, 1), {.padding = 1});
  }
  const Tensor expected = ag::stack(planes, 2);
  const Tensor actual = conv3d(x, w, {.padding = {0, 1, 1}});
  const Tensor dy = ag::randn(expected.shape(), {ag::float64, device});
  CHECK(error_between(actual, expected) < 1e-12);
  const auto gradients = [&](const Tensor& y) { return ag::grad({y}, {x, w}, {.grad_outputs = {dy}}); };
  const std::vector<Tensor> of_actual = gradients(actual);
  const std::vector<Tensor> of_expected = gradients(expected);
  for (std::size_t i = 0; i < 2; ++i) CHECK(error_between(of_actual[i], of_expected[i]) < 1e-12);
}

DEVICE_TEST_CASE("an empty batch goes through 3-D and transposed layers", "[image_layers]") {
  nn::Sequential model{nn::Conv3d{2, 3, 2, {.padding = "same"}}, nn::BatchNorm3d{3},
                       nn::ConvTranspose3d{3, 1, 2, {.stride = 2}}};
  model.to(device);
  const Tensor y = model(ag::zeros({0, 2, 1, 2, 3}, {.device = device}));
  CHECK(y.shape() == Shape{0, 1, 2, 4, 6});
  y.sum().backward();
  for (const Tensor& parameter : model.parameters()) CHECK(equal(parameter.grad(), zeros_like(parameter)));
}

TEST_CASE("convolution layers have PyTorch's shapes and initial ranges", "[image_layers]") {
  ag::manual_seed(2);
  const auto check = [](const auto& layer, const Shape& shape, std::int64_t outputs, double fan_in) {
    CHECK(layer.weight.shape() == shape);
    CHECK(layer.bias.shape() == Shape{outputs});
    for (const Tensor& parameter : layer.parameters()) {
      const double share_of_bound = parameter.abs().max().item<double>() * std::sqrt(fan_in);
      CHECK((share_of_bound > 0.9 && share_of_bound <= 1));
    }
  };
  check(nn::Conv1d{6, 80, 5, {.groups = 2}}, {80, 3, 5}, 80, 15);
  check(nn::Conv3d{2, 80, {1, 2, 3}}, {80, 2, 1, 2, 3}, 80, 12);
  check(nn::ConvTranspose2d{6, 80, {2, 3}, {.groups = 2}}, {6, 40, 2, 3}, 80, 240);
  CHECK(
      nn::Conv1d{1, 1, 3, {.padding = "valid", .padding_mode = nn::PaddingMode::replicate}}(ag::ones({1, 5})).shape() ==
      Shape{1, 3});
}

TEST_CASE("image layers of other ranks name the argument that does not fit", "[image_layers]") {
  const Tensor x = ag::zeros({2, 4, 5});
  const Tensor w = ag::zeros({4, 4, 3});
  CHECK_REFUSED(conv3d(x, w), "conv3d: expected an input (N, C, D, H, W) or (C, D, H, W), got [2, 4, 5]");
  CHECK_REFUSED(conv2d(x, w), "conv2d: expected a nonempty weight of 4 dimensions, got [4, 4, 3]");
  CHECK_REFUSED(conv1d(x, w, {.stride = 2, .padding = "same"}),
                R"(conv1d: expected a stride of 1 with padding "same", got [2])");
  CHECK_REFUSED(conv1d(x.narrow(2, 0, 0), w, {.padding = 2}), "expected images with pixels, got shape [2, 4, 0]");
  CHECK_REFUSED(conv_transpose1d(x, w.narrow(0, 0, 3)),
                "conv_transpose1d: expected 3 input channels for weight [3, 4, 3]");
  CHECK_REFUSED(conv_transpose1d(x, w, {.stride = 2, .output_padding = 2}),
                "below the stride [2] or the dilation [1], got [2]");
  CHECK_REFUSED(conv_transpose1d(x, w, {.padding = 4}), "padding [4] leaves no output");
  CHECK_REFUSED((nn::Conv2d{1, 1, 3, {.stride = {1, 2}, .padding = "same"}}), "Conv2d: expected a stride of 1");
  CHECK_REFUSED((nn::ConvTranspose3d{4, 6, 3, {.groups = 4}}), "ConvTranspose3d: expected groups that divide 4 and 6");
  CHECK_REFUSED((nn::Conv2d{1, 1, {3, 0}}), "Conv2d: expected positive sizes");
  CHECK_REFUSED(nn::BatchNorm3d{4}(x), "BatchNorm3d: expected an input (N, C, D, H, W), got [2, 4, 5]");
}
