// Pooling and interpolation: many geometries against PyTorch, and the GPU's special kernels against the CPU.
#include <cmath>
#include <functional>

#include "helpers.hpp"

namespace {

using Function = std::function<Tensor(const Tensor&)>;
using Mode = ag::InterpolateMode;
constexpr auto channels_last = ag::MemoryFormat::channels_last;

/// Values and gradients on lines of several lengths, end to end, as pytorch/image_layers.py keeps them.
class Sweep {
 public:
  explicit Sweep(ag::Device device) : options_{ag::float64, device} {}

  void add(std::int64_t length, const Function& function) {
    const Tensor x = (ag::arange(length, options_) * 2.4).sin().view({1, 1, -1}).detach().requires_grad_();
    const Tensor y = function(x);
    y.backward(ag::arange(y.numel(), options_).cos().view(y.shape()));
    results_.insert(results_.end(), {y.detach().flatten(), x.grad().flatten()});
  }

  [[nodiscard]] double error(const std::string& name) const {
    return error_between(ag::cat(results_), pytorch().at("sweep/" + name));
  }

 private:
  ag::TensorOptions options_;
  std::vector<Tensor> results_;
};

template <class Body>
void for_each_resizing(const Body& body) {
  for (const int input : {1, 2, 5, 7}) {
    for (const int output : {1, 3, 5, 11}) body(input, output);
  }
}

/// The value and the gradient, for an incoming gradient of small whole numbers, which every type sums exactly.
std::pair<Tensor, Tensor> evaluate(const Function& function, const Tensor& input) {
  const Tensor x = input.detach().contiguous(channels_last).requires_grad_();
  const Tensor y = function(x);
  ag::manual_seed(9);
  y.backward(ag::randint(-8, 8, y.shape()).to(y.dtype()).to(y.device()));
  return {y.detach(), x.grad()};
}

bool identical(const Tensor& a, const Tensor& b) {
  return allclose(a.cpu(), b.cpu(), {.rtol = 0, .atol = 0, .equal_nan = true});
}

}  // namespace

DEVICE_TEST_CASE("sliding windows of every geometry are PyTorch's", "[pooling]") {
  Sweep max{device};
  Sweep avg{device};
  for (const int length : {5, 6}) {
    for (const int size : {2, 3}) {
      for (const int stride : {1, 2, 4}) {
        for (const auto& [padding, ceil_mode] : {std::pair{0, false}, {0, true}, {1, false}, {1, true}}) {
          for (const int dilation : {1, 2})
            max.add(length, nn::MaxPool1d{size, {stride, padding, dilation, ceil_mode}});
          for (const bool padded : {false, true})
            avg.add(length, nn::AvgPool1d{size, {stride, padding, ceil_mode, padded}});
        }
      }
    }
  }
  CHECK(max.error("max") < 1e-12);
  CHECK(avg.error("avg") < 1e-12);
}

DEVICE_TEST_CASE("adaptive windows that shrink and grow are PyTorch's", "[pooling]") {
  Sweep max{device};
  Sweep avg{device};
  for_each_resizing([&](int input, int output) {
    max.add(input, nn::AdaptiveMaxPool1d{output});
    avg.add(input, nn::AdaptiveAvgPool1d{output});
  });
  CHECK(max.error("adaptive max") < 1e-12);
  CHECK(avg.error("adaptive avg") < 1e-12);
}

DEVICE_TEST_CASE("interpolation to a size or by a factor is PyTorch's", "[pooling]") {
  const auto check = [&](const std::string& name, Mode mode, bool corners) {
    Sweep sweep{device};
    const auto resize = [&](const ag::InterpolateOptions& options) {
      return [=](const Tensor& x) {
        return nn::Upsample{options}(mode == Mode::bicubic ? x.unsqueeze(-1) * x.unsqueeze(-2) : x);
      };
    };
    for_each_resizing([&](int input, int output) {
      sweep.add(input, resize({.size = output, .mode = mode, .align_corners = corners}));
    });
    for (const int input : {4, 7}) {
      for (const double scale : {0.3, 0.75, 1.6, 3.0})
        sweep.add(input, resize({.scale_factor = scale, .mode = mode, .align_corners = corners}));
    }
    INFO(name);
    CHECK(sweep.error(name) < 1e-12);
  };
  check("nearest", Mode::nearest, false);
  check("nearest exact", Mode::nearest_exact, false);
  check("linear", Mode::linear, false);
  check("linear corners", Mode::linear, true);
  check("bicubic", Mode::bicubic, false);
  check("bicubic corners", Mode::bicubic, true);
}

DEVICE_TEST_CASE("a window too large for a one-byte winner finds its last tap", "[pooling]") {
  const std::int64_t length = GENERATE(255, 256, 700);
  const Tensor x = ag::arange(length, {ag::float32, device}).expand({2, 8, length}).clone().requires_grad_();
  const Tensor y = adaptive_max_pool1d(x, 1);
  y.sum().backward();
  CHECK(equal(y, full_like(y, length - 1)));
  CHECK(equal(x.grad(), (x == length - 1).to(ag::float32)));
}

DEVICE_TEST_CASE("a dilated window that holds only padding gives minus infinity and no gradient", "[pooling]") {
  const Tensor x = ag::ones({1, 1, 1}, {.device = device, .requires_grad = true});
  const Tensor y = max_pool1d(x, 2, {.padding = 1, .dilation = 2});
  y.backward();
  CHECK(y.item<float>() == -INFINITY);
  CHECK(x.grad().item<float>() == 0);
}

DEVICE_TEST_CASE("pooling and interpolation take an empty batch", "[pooling]") {
  const Tensor x = ag::zeros({0, 8, 4, 4}, {ag::bfloat16, device, true});
  const Tensor y = interpolate(avg_pool2d(max_pool2d(x, 2), 2), {.scale_factor = 3});
  y.sum().backward();
  CHECK(y.shape() == Shape{0, 8, 3, 3});
  CHECK(x.grad().shape() == x.shape());
}

TEST_CASE("vectorised max pooling equals the CPU's over ties, NaN and minus infinity", "[pooling][gpu]") {
  NEEDS_GPU();
  const ag::DType dtype = GENERATE(ag::float16, ag::bfloat16, ag::float32);
  const Shape shape = GENERATE(Shape{3, 24, 13, 18}, Shape{2, 8, 3, 3});
  ag::manual_seed(4);
  const Tensor chance = ag::rand(shape);
  const Tensor x = where(chance < 0.02, NAN, where(chance > 0.4, -INFINITY, ag::randint(-3, 3, shape))).to(dtype);
  for (const int size : {2, 3}) {
    for (const int stride : {1, 2}) {
      for (const auto& [padding, ceil_mode] : {std::pair{0, false}, {0, true}, {1, false}, {1, true}}) {
        CAPTURE(to_string(dtype), shape, size, stride, padding, ceil_mode);
        const nn::MaxPool2d pool{size, {.stride = stride, .padding = padding, .ceil_mode = ceil_mode}};
        const auto [y, dx] = evaluate(pool, x.to(ag::Device::cuda()));
        const auto [expected_y, expected_dx] = evaluate(pool, x);
        CHECK(identical(y, expected_y));
        CHECK(identical(dx, expected_dx));
      }
    }
  }
}

TEST_CASE("vectorised averages and interpolations equal the CPU's", "[pooling][gpu]") {
  NEEDS_GPU();
  const auto [dtype, tolerance] =
      GENERATE(std::pair{ag::float16, 0x1p-10}, std::pair{ag::bfloat16, 0x1p-7}, std::pair{ag::float32, 1e-5});
  ag::manual_seed(5);
  const Tensor x = ag::randn({7, 72, 7, 11}).to(dtype);
  for (const Function& function : std::vector<Function>{
           nn::AdaptiveAvgPool2d{1}, nn::AdaptiveAvgPool2d{{3, 4}}, nn::AvgPool2d{3, {.stride = 2, .padding = 1}},
           nn::Upsample{{.scale_factor = 2}}, nn::Upsample{{.size = {10, 5}, .mode = Mode::bilinear}}}) {
    const auto [y, dx] = evaluate(function, x.to(ag::Device::cuda()));
    const auto [expected_y, expected_dx] = evaluate(function, x.to(ag::float64));
    CAPTURE(to_string(dtype), y.shape());
    CHECK(error_between(y, expected_y) < tolerance);
    CHECK(error_between(dx, expected_dx) < tolerance);
  }
}

TEST_CASE("pooling is right up to the last of more than 2^31 elements", "[pooling][gpu][huge]") {
  NEEDS_GPU();
  ag::manual_seed(6);
  const Tensor image = ag::randn({1, 64, 32, 32}, {ag::bfloat16, ag::Device::cuda()});
  const Tensor images = image.expand({(1 << 15) + 2, -1, -1, -1}).contiguous(channels_last);
  const auto last_results = [](const Function& function, const Tensor& input) {
    const Tensor x = input.detach().contiguous(channels_last).requires_grad_();
    const Tensor y = function(x);
    y.backward(y.detach());
    return ag::cat({y.detach().select(0, -1).flatten(), x.grad().select(0, -1).flatten()});
  };
  for (const Function& function : std::vector<Function>{nn::MaxPool2d{3, {.stride = 2, .padding = 1}}, nn::MaxPool2d{4},
                                                        nn::AvgPool2d{2}, nn::AdaptiveAvgPool2d{1}}) {
    CHECK(equal(last_results(function, images), last_results(function, image)));
  }
}

TEST_CASE("autocast interpolates in float32 on a GPU, as PyTorch's does", "[pooling][gpu]") {
  NEEDS_GPU();
  const Tensor x = ag::ones({1, 1, 2, 2}, {ag::float16, ag::Device::cuda()});
  const ag::AutocastGuard autocast{x.device()};
  CHECK(interpolate(x, {.size = 3}).dtype() == ag::float32);
  CHECK(avg_pool2d(x, 2).dtype() == ag::float16);
}

TEST_CASE("pooling and interpolation name the argument that does not fit", "[pooling]") {
  const Tensor x = ag::zeros({2, 4, 5, 5});
  CHECK_REFUSED(max_pool1d(x, 2),
                "max_pool1d: expected a floating-point input (N, C, L) or (C, L), got float32 [2, 4, 5, 5]");
  CHECK_REFUSED(avg_pool2d(x.to(ag::int64), 2), "avg_pool2d: expected a floating-point input");
  CHECK_REFUSED(avg_pool3d(x, 2, {.stride = 0}),
                "avg_pool3d: expected a kernel size, stride and dilation in [1, 2^29), got 2, 0 and 1");
  CHECK_REFUSED(avg_pool2d(x, 2, {.divisor_override = 0}), "a divisor_override other than 0");
  CHECK_REFUSED(adaptive_max_pool2d(x.narrow(3, 0, 0), 1),
                "expected images with sides in [1, 2^29), got shape [2, 4, 5, 0]");
  CHECK_REFUSED(interpolate(x, {}), "interpolate: expected one of size and scale_factor");
  CHECK_REFUSED(interpolate(x, {.size = 2, .scale_factor = 2}), "expected one of size and scale_factor");
  CHECK_REFUSED(interpolate(x, {.size = {1, 2, 3}}), "expected 1 or 2 sizes or scale factors");
  CHECK_REFUSED(interpolate(x, {.size = {2, 0}}), "expected a positive output size below 2^29, got [2, 0]");
  CHECK_REFUSED(interpolate(x, {.scale_factor = 0.1}), "a scale_factor of 0.1 gives 0 pixels");
  CHECK_REFUSED(interpolate(x, {.scale_factor = NAN}), "a scale_factor of nan");
  CHECK_REFUSED(interpolate(x, {.size = 2, .mode = Mode::linear}), "expected the mode bilinear for input [2, 4, 5, 5]");
  CHECK_REFUSED(interpolate(x, {.size = 2, .align_corners = true}), "align_corners needs the mode linear");
  CHECK_REFUSED(interpolate(x[0], {.size = 2, .mode = Mode::bicubic}), "bicubic needs an input (N, C, H, W)");
  CHECK_REFUSED(interpolate(x.flatten(1), {.size = 2}), "1 to 3 spatial dimensions, got [2, 100]");
}
