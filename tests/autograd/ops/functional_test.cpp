// The corners of convolution, batch norm, pooling and the loss.
#include <cmath>
#include <random>
#include <thread>

#include "helpers.hpp"

namespace {

/// A convolution without padding as a sum of shifted matrix products, which shares no code with conv2d's kernels.
Tensor convolve_by_shifts(const Tensor& x, const Tensor& w) {
  const std::int64_t height = x.size(2) - w.size(2) + 1;
  const std::int64_t width = x.size(3) - w.size(3) + 1;
  Tensor y = ag::zeros({}, {x.dtype(), x.device()});
  for (std::int64_t r = 0; r < w.size(2); ++r) {
    for (std::int64_t s = 0; s < w.size(3); ++s) {
      y = y + linear(x.narrow(2, r, height).narrow(3, s, width).permute({0, 2, 3, 1}), w.select(3, s).select(2, r));
    }
  }
  return y.permute({0, 3, 1, 2});
}

}  // namespace

DEVICE_TEST_CASE("a convolution of many tiles equals a sum of shifted products", "[functional]") {
  const auto [input, filter] = GENERATE(std::pair<Shape, Shape>{{3, 16, 35, 33}, {24, 16, 3, 3}},
                                        std::pair<Shape, Shape>{{37, 40, 7, 8}, {20, 40, 3, 3}},
                                        std::pair<Shape, Shape>{{5, 3, 40, 30}, {9, 3, 5, 2}});
  ag::manual_seed(1);
  const Tensor x = ag::randn(input, {ag::float64, device, true});
  const Tensor w = ag::randn(filter, {ag::float64, device, true});
  const Tensor expected = convolve_by_shifts(x, w);
  const Tensor dy = ag::randn(expected.shape(), {ag::float64, device});
  expected.backward(dy);

  const Tensor x32 = x.detach().to(ag::float32).requires_grad_();
  const Tensor w32 = w.detach().to(ag::float32).requires_grad_();
  const Tensor y = conv2d(x32, w32);
  y.backward(dy);
  CHECK(y.is_contiguous(ag::MemoryFormat::channels_last));
  CHECK(error_between(y, expected) < 1e-5);
  CHECK(error_between(x32.grad(), x.grad()) < 1e-5);
  CHECK(error_between(w32.grad(), w.grad()) < 1e-5);
}

// float32 with channels in multiples of 16 has a kernel of its own on the CPU, given an image for each thread.
DEVICE_TEST_CASE("float32 convolutions of random geometry equal float64 ones", "[functional]") {
  std::mt19937 random{GENERATE(range(0U, 12U))};
  const auto from = [&](int low, int high) { return low + static_cast<std::int64_t>(random() % (high - low + 1)); };
  const bool strided = from(0, 2) == 0;
  const ag::Conv2dOptions options{.stride = {strided ? from(1, 3) : 1, strided ? 2 : 1},
                                  .padding = {from(0, 2), from(0, 2)},
                                  .dilation = {from(1, 2), from(1, 2)}};
  const Shape input{std::max(2U, std::thread::hardware_concurrency()) + 1, from(0, 3) == 0 ? 3 : 16 * from(1, 2),
                    from(5, 20), from(7, 20)};
  const Shape filter{16 * from(1, 3), input[1], from(1, 3), from(2, 4)};
  CAPTURE(input, filter);
  std::vector<std::vector<Tensor>> results;
  for (const ag::TensorOptions& where : {ag::TensorOptions{ag::float32, device}, ag::TensorOptions{ag::float64}}) {
    ag::manual_seed(6);
    const auto draw = [&](const Shape& shape) { return ag::randn(shape).to(*where.dtype).to(where.device); };
    const Tensor x = draw(input).requires_grad_();
    const Tensor w = draw(filter).requires_grad_();
    const Tensor y = conv2d(x, w, options);
    y.backward(draw(y.shape()));
    results.push_back({y, x.grad(), w.grad()});
  }
  for (std::size_t i = 0; i < 3; ++i) CHECK(error_between(results[0][i], results[1][i]) < 1e-5);
}

DEVICE_TEST_CASE("an empty batch gives an empty output, zero gradients and unchanged statistics", "[functional]") {
  nn::Sequential model{nn::Conv2d{2, 3, 3},      nn::BatchNorm2d{3}, nn::ReLU{},      nn::MaxPool2d{2},
                       nn::AdaptiveAvgPool2d{1}, nn::Flatten{},      nn::Linear{3, 4}};
  model.to(device);
  const Tensor x = ag::zeros({0, 2, 6, 6}, {.device = device, .requires_grad = true});
  const Tensor y = model(x);
  CHECK(y.shape() == Shape{0, 4});
  y.sum().backward();
  CHECK(x.grad().shape() == x.shape());
  for (const Tensor& parameter : model.parameters()) CHECK(equal(parameter.grad(), zeros_like(parameter)));
  CHECK(reals(model.at<nn::BatchNorm2d>(1).running_mean) == Reals{0, 0, 0});
  CHECK(reals(model.at<nn::BatchNorm2d>(1).running_var) == Reals{1, 1, 1});
}

TEST_CASE("group norm of images with no pixels gives an empty output and zero gradients", "[functional]") {
  const nn::GroupNorm norm{2, 4};
  const Tensor y = norm(ag::zeros({3, 4, 0, 5}));
  CHECK(y.shape() == Shape{3, 4, 0, 5});
  y.sum().backward();
  for (const Tensor& parameter : {norm.weight, norm.bias}) CHECK(reals(parameter.grad()) == Reals(4, 0));
}

DEVICE_TEST_CASE("batch norm refuses one value a channel before any state changes", "[functional]") {
  nn::BatchNorm2d norm{2};
  norm.to(device);
  const Tensor x = ag::full({1, 2, 1, 1}, 5.0, {.device = device});
  CHECK_REFUSED(norm(x), "expected more than 1 value per channel when training, got shape [1, 2, 1, 1]");
  CHECK(reals(norm.running_mean) == Reals{0, 0});
  CHECK(norm.num_batches_tracked.item<int>() == 0);
  norm.eval();
  CHECK(error_between(norm(x), x) < 1e-5);
}

DEVICE_TEST_CASE("batch norm updates running statistics of any layout and type", "[functional]") {
  const ag::DType dtype = GENERATE(ag::float32, ag::float16);
  const Tensor x = ag::tensor({1, 10, 3, 30}, {dtype, device}).view({2, 2});
  const Tensor statistics = ag::ones({2, 2}, {dtype, device});
  const Tensor y = batch_norm(x, statistics.select(1, 0), statistics.select(1, 1), {.training = true, .momentum = 0.5});
  CHECK(error_between(y, ag::tensor({-1, -1, 1, 1}).view({2, 2})) < 1e-3);
  CHECK(error_between(statistics.flatten(), ag::tensor({1.5, 1.5, 10.5, 100.5})) < 1e-6);
}

DEVICE_TEST_CASE("batch norm is accurate for a mean far from zero", "[functional]") {
  ag::manual_seed(2);
  const Tensor x = ag::randn({64, 8, 16, 16}, {.device = device}) + 1000;
  const Tensor wide = x.to(ag::float64);
  const Tensor centred = wide - wide.mean({0, 2, 3}, {.keepdim = true});
  const Tensor expected = centred / (centred.pow(2).mean({0, 2, 3}, {.keepdim = true}) + 1e-5).sqrt();
  CHECK(error_between(batch_norm(x, {}, {}, {.training = true}), expected) < 1e-3);
}

DEVICE_TEST_CASE("max pooling propagates NaN and gives a tie's gradient to one winner", "[functional]") {
  const std::int64_t channels = GENERATE(1, 8);
  const Tensor plane = ag::tensor(
      {7.0F, 7.0F, 1.0F, NAN, -INFINITY, -INFINITY, 7.0F, 7.0F, 9.0F, 2.0F, -INFINITY, -INFINITY}, {.device = device});
  const Tensor x = plane.view({1, 1, 2, 6}).expand({1, channels, 2, 6}).clone().requires_grad_();
  const Tensor y = max_pool2d(x, 2);
  y.backward(ones_like(y));
  const Reals last = reals(y.select(1, -1));
  CHECK(last[0] == 7);
  CHECK(std::isnan(last[1]));
  CHECK(last[2] == -INFINITY);
  CHECK(reals(x.grad().select(1, -1)) == Reals{1, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0});
}

DEVICE_TEST_CASE("a label out of range is named by the next read, and work goes on", "[functional]") {
  const Tensor logits = ag::zeros({2, 4}, {.device = device});
  const auto loss = [&](const Integers& labels) {
    return cross_entropy(logits, ag::tensor(labels, {.device = device})).item<double>();
  };
  CHECK_REFUSED(loss({0, 4}), "cross_entropy: label 4 is out of range [0, 4)");
  CHECK_REFUSED(loss({-(1LL << 40), 0}), "label -1099511627776 is out of range");
  CHECK(loss({3, -100}) == Approx(std::log(4)));
}

DEVICE_TEST_CASE("with every label ignored the loss is NaN, as in PyTorch, and the gradient zero", "[functional]") {
  const Tensor logits = ag::ones({2, 2}, {.device = device, .requires_grad = true});
  const Tensor loss = cross_entropy(logits, ag::full({2}, -100, {.device = device}));
  loss.backward();
  CHECK(std::isnan(loss.item<float>()));
  CHECK(reals(logits.grad()) == Reals{0, 0, 0, 0});
}

DEVICE_TEST_CASE("the loss is exact for huge logits and masked classes", "[functional]") {
  const Tensor logits = ag::tensor({1e7F, 1e7F, -INFINITY}, {.device = device, .requires_grad = true});
  const Tensor loss = cross_entropy(logits, ag::full({}, 1, {.device = device}));
  loss.backward();
  CHECK(loss.item<double>() == Approx(std::log(2)));
  CHECK(error_between(logits.grad(), ag::tensor({0.5, -0.5, 0.0})) < 1e-6);
}

TEST_CASE("layers name the argument that does not fit", "[functional]") {
  const Tensor x = ag::zeros({2, 4, 5, 5});
  const Tensor w = ag::zeros({6, 4, 3, 3});
  const Tensor labels = ag::zeros({2}, {ag::int64});
  CHECK_REFUSED(conv2d(x.narrow(1, 0, 3), w), "conv2d: expected 4 input channels for weight [6, 4, 3, 3]");
  CHECK_REFUSED(conv2d(x, w, {.dilation = 3}), "does not fit input [2, 4, 5, 5]");
  CHECK_REFUSED(conv2d(x, w, {.stride = 0}), "expected stride >= 1");
  CHECK_REFUSED(conv2d(x, w, {.groups = 4}), "groups that divide the 6 filters");
  CHECK_REFUSED(conv2d(x, w, {.bias = ag::zeros({4})}), "bias of shape [6]");
  CHECK_REFUSED(conv2d(x.to(ag::float64), w), "got float64 and float32");
  CHECK_REFUSED(conv2d(x.flatten(1), w), "expected an input (N, C, H, W)");
  CHECK_REFUSED(batch_norm(x, {}, {}), "expected running statistics");
  CHECK_REFUSED(batch_norm(x, ag::zeros({4}), {}), "both running statistics or neither");
  CHECK_REFUSED(batch_norm(x, {}, {}, {.weight = ag::ones({3}), .training = true}), "a weight of shape [4]");
  CHECK_REFUSED(batch_norm(x, {}, {}, {.training = true, .eps = NAN}), "expected eps >= 0");
  CHECK_REFUSED(max_pool2d(x, 6), "a kernel of 6 with dilation 1 does not fit 5 pixels");
  CHECK_REFUSED(max_pool2d(x, 2, {.padding = 2}), "at most half the kernel size");
  CHECK_REFUSED(adaptive_avg_pool2d(x, 0), "positive output size");
  CHECK_REFUSED(linear(x, ag::zeros({3, 4})), "linear: expected an input whose last size is 4");
  CHECK_REFUSED(cross_entropy(x.flatten(1), labels.to(ag::float32)), "expected int64 labels of shape [2]");
  CHECK_REFUSED(cross_entropy(x.flatten(1), labels, {.label_smoothing = 2}), "label_smoothing in [0, 1]");
}
