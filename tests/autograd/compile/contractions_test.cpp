// Products and depthwise convolutions inside generated kernels, and batch norm by the Gram matrix.
#include "compile/every_rewrite.hpp"

namespace {

using Layers = std::function<Tensor(const Tensor&, const Tensors&)>;

struct Outcome {
  std::string trace;
  Reals errors;        ///< Of the result and of each gradient, from float64's.
  Reals eager_errors;  ///< The same, uncompiled.
};

double distance(const Tensor& actual, const Tensor& exact) {
  return ((actual.to(ag::float64) - exact).norm() / exact.norm()).item<double>();
}

/// Both passes of `layers`, with every rewrite. The first weight is of the input's type, and the others wide.
Outcome outcome_of(const Layers& layers, const Tensor& input, const std::vector<Shape>& shapes) {
  Tensors weights;
  for (const Shape& shape : shapes) {
    const Tensor values = ag::randn(shape, {.device = input.device()});
    weights.push_back(weights.empty() ? (values / std::sqrt(values.numel() / shape[0])).to(input.dtype())
                                      : (values / 4 + 1).to(ag::detail::compute_type(input.dtype())));
  }
  const Tensor dy = ag::randn_like(layers(input, weights)) + 0.25;
  const auto passes = [&](const Tensor& x) {
    const auto leaf = [&](const Tensor& values) {
      return (x.dtype() == ag::float64 ? values.to(ag::float64) : values).detach().requires_grad_();
    };
    Tensors leaves;
    for (const Tensor& weight : weights) leaves.push_back(leaf(weight));
    const Tensor own = leaf(x);
    const Tensor y = layers(own, leaves);
    y.backward(dy.to(y.dtype()));
    Tensors results{y.detach(), own.grad()};
    for (const Tensor& weight : leaves) results.push_back(weight.grad());
    return results;
  };
  const Tensors exact = passes(input.to(ag::float64));
  const Tensors eager = passes(input);
  EveryRewrite compiled{passes};
  compiled(-input);
  const Tensors results = compiled(input);
  Outcome outcome{compiled.trace()};
  for (std::size_t k = 0; k < results.size(); ++k) {
    outcome.errors.push_back(distance(results[k], exact[k]));
    outcome.eager_errors.push_back(distance(eager[k], exact[k]));
  }
  return outcome;
}

/// A ReLU makes an error of the root of the rounding, so the eager error is the measure.
void check_accuracy(const Outcome& outcome, ag::DType dtype) {
  const double rounding = dtype == ag::float64   ? 1e-10
                          : dtype == ag::float32 ? 1e-5
                          : dtype == ag::float16 ? 1e-3
                                                 : 8e-3;
  INFO(outcome.trace);
  for (std::size_t k = 0; k < outcome.errors.size(); ++k) {
    CAPTURE(k);
    CHECK(outcome.errors[k] <= (2 * outcome.eager_errors[k]) + rounding);
    CHECK(outcome.errors[k] < 0.2);
  }
}

Tensor random_images(const Shape& shape, ag::DType dtype, ag::Device device) {
  return ag::randn(shape, {dtype, device}).contiguous(ag::MemoryFormat::channels_last);
}

Tensor trained_norm(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return batch_norm(x, {}, {}, {.weight = weight, .bias = bias, .training = true});
}

}  // namespace

DEVICE_TEST_CASE("a generated depthwise convolution has the right values and gradients", "[contractions]") {
  // Images, filter, stride and padding: strips that are part filled, tiles of channels, and lines that no tap reaches.
  const std::vector<std::array<Shape, 4>> cases{
      {{{3, 24, 19, 13}, {3, 3}, {1, 1}, {1, 1}}}, {{{5, 136, 14, 17}, {3, 3}, {2, 2}, {1, 1}}},
      {{{2, 20, 9, 11}, {7, 7}, {1, 1}, {3, 3}}},  {{{9, 8, 30, 28}, {5, 5}, {2, 2}, {2, 2}}},
      {{{2, 4, 12, 23}, {2, 4}, {3, 3}, {0, 1}}},  {{{4, 72, 1, 50}, {1, 31}, {1, 1}, {0, 15}}}};
  const std::array types{ag::bfloat16, ag::float16, ag::float32};
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const auto& [images, filter, stride, padding] = cases[i];
    const std::int64_t channels = images[1];
    const ag::Conv2dOptions options{
        .stride = {stride[0], stride[1]}, .padding = {padding[0], padding[1]}, .groups = channels};
    const ag::DType dtype = device.is_cpu() ? ag::float32 : types.at(i % types.size());
    const Layers layers = [&](const Tensor& x, const Tensors& p) {
      const Tensor y = conv2d(x.tanh(), p[0], options);
      return i % 2 == 0 ? relu6(trained_norm(y, p[1], p[2]) * 3)
                        : relu(y + p[1].view({-1, 1, 1})) * p[2].view({-1, 1, 1});
    };
    CAPTURE(images, filter, ag::to_string(dtype));
    const Outcome outcome = outcome_of(layers, random_images(images, dtype, device),
                                       {{channels, 1, filter[0], filter[1]}, {channels}, {channels}});
    check_accuracy(outcome, dtype);
    CHECK(kernels_with(outcome.trace, "depthwise") == 3);
    CHECK(count_in(outcome.trace, "convolution") == 0);
  }
}

DEVICE_TEST_CASE("a generated product has the right values and gradients", "[contractions]") {
  // Rows, terms and columns: tiles and stages that are part filled, and more tiles than a GPU takes at once.
  std::vector<Shape> cases{{300, 24, 16}, {129, 200, 136}, {1000, 520, 72}, {device.is_cpu() ? 70 : 40'001, 64, 384}};
  // Wide tiles, of a right operand in either order.
  if (device.is_cuda()) cases.insert(cases.end(), {{12'601, 744, 1000}, {16'700, 512, 768}});
  // Each block takes several tiles, and keeps its right operand in two or three stages.
  if (device.is_cuda()) cases.push_back({140'001, 72, 40}), cases.push_back({140'001, 136, 24});
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const Shape& sizes = cases[i];
    const ag::DType dtype = device.is_cpu() ? ag::float32 : i % 2 == 0 ? ag::bfloat16 : ag::float16;
    const Layers layers = [&](const Tensor& x, const Tensors& p) {
      const Tensor hidden = linear(silu(x), p[0], p[1].to(x.dtype()));
      const Tensor y = linear(i % 2 == 0 ? gelu(hidden) : relu(hidden), p[0].t());
      return i < 2 || i == 5 ? (y * p[2]) + x : trained_norm(y, p[2], -p[2]);
    };
    CAPTURE(sizes, ag::to_string(dtype));
    const Outcome outcome = outcome_of(layers, ag::randn({sizes[0], sizes[1]}, {dtype, device}),
                                       {{sizes[2], sizes[1]}, {sizes[2]}, {sizes[1]}});
    check_accuracy(outcome, dtype);
    INFO(outcome.trace);
    CHECK((kernels_with(outcome.trace, "matmul") >= 3) == (device.is_cpu() || has_hopper()));
  }
}

DEVICE_TEST_CASE("batch norm by the Gram matrix is as accurate as the usual way, wherever the input's mean is",
                 "[contractions]") {
  const Layers layers = [](const Tensor& x, const Tensors& p) {
    return silu(trained_norm(conv2d(x, p[0]), p[1], p[2]));
  };
  for (const ag::DType dtype :
       device.is_cpu() ? std::vector{ag::float64, ag::float32} : std::vector{ag::bfloat16, ag::float16}) {
    for (const double mean : {0, 3, 100}) {
      CAPTURE(mean, ag::to_string(dtype));
      const Tensor x = (random_images({6, 16, 31, 29}, dtype, device) + mean).relu();
      const Outcome outcome = outcome_of(layers, x, {{72, 16, 1, 1}, {72}, {72}});
      check_accuracy(outcome, dtype);
      CHECK(count_in(outcome.trace, "[16,16] = matmul") == 2);
    }
  }
}

DEVICE_TEST_CASE("batch norm by the Gram matrix keeps its running statistics, and needs no gradient",
                 "[contractions]") {
  const Tensor w = ag::randn({24, 8, 1, 1}, {.device = device});
  const Tensor x = (random_images({3, 8, 5, 7}, ag::float32, device) * 3) + 2;
  const auto statistics = [&](const Tensor& images) {
    const Tensors running{ag::ones({24}, {.device = device}), ag::ones({24}, {.device = device})};
    return Tensors{batch_norm(conv2d(images, w), running[0], running[1], {.training = true}), running[0], running[1]};
  };
  EveryRewrite compiled{statistics};
  const Tensors results = compiled(x);
  const Tensors expected = statistics(x);
  CHECK(count_in(compiled.trace(), "[8,8] = matmul") == 1);
  for (std::size_t k = 0; k < results.size(); ++k) CHECK(error_between(results[k], expected[k]) < 1e-5);
}

DEVICE_TEST_CASE("a step of decoding is few kernels, and gives the logits of the whole sequence", "[contractions]") {
  const ag::NoGradGuard no_grad;
  const Tensor ids = ag::randint(96, {1, 6}, {.device = device});
  const auto check_model = [&](auto model, std::size_t most_steps) {
    model.to(device);
    model.eval();
    const Tensor expected = model(ids);
    const ag::models::StaticCache cache = model.make_cache(1, 9);
    const Tensor position = ag::zeros({1}, {ag::int64, device});
    EveryRewrite step{[&](const Tensor& token) { return Tensors{model.next_logits(token, cache, position)}; }};
    for (std::int64_t i = 0; i < ids.size(1); ++i, position.add_(1))
      CHECK(error_between(step(ids.narrow(1, i, 1).clone())[0], expected.select(1, i)) < 1e-4);
    INFO(step.trace());
    CHECK(step.step_count() <= most_steps);
    CHECK(count_in(step.trace(), "= matmul") + count_in(step.trace(), "index_copy") == 0);
  };
  check_model(ag::models::Llama{{96, 64, 80, 3, 4, 2, 16, 0.3, 1e-6, false, 100, {}, true}}, (3 * 7) + 7);
  check_model(
      ag::models::GPT2{
          {.vocab_size = 96, .n_positions = 9, .n_embd = 32, .n_layer = 3, .n_head = 2, .initializer_range = 0.3}},
      (3 * 7) + 7);
}

TEST_CASE("attention of one query is right for any heads, mask and length", "[contractions][gpu]") {
  NEEDS_GPU();
  const ag::Device gpu = ag::Device::cuda();
  for (const auto& [dtype, tolerance] : {std::pair{ag::float32, 1e-5}, {ag::float16, 1e-3}, {ag::bfloat16, 8e-3}}) {
    for (const Shape& sizes : {Shape{1, 8}, Shape{77, 40}, Shape{512, 64}, Shape{3001, 128}, Shape{1500, 256}}) {
      const Tensor q = ag::randn({3, 1, 6, sizes[1]}, {dtype, gpu}).transpose(1, 2) * 2;
      const Tensor k = ag::randn({3, sizes[0], 2, sizes[1]}, {dtype, gpu}).transpose(1, 2);
      const Tensor v = ag::randn({3, 2, sizes[0], sizes[1]}, {dtype, gpu});
      // The first sequence may look nowhere.
      const Tensor mask = ag::rand({3, 1, 1, sizes[0]}, {.device = gpu}) <
                          ag::tensor({0.0, 0.3, 1.0}, {.device = gpu}).view({3, 1, 1, 1});
      for (const ag::AttentionOptions& options :
           std::vector<ag::AttentionOptions>{{.enable_gqa = true},
                                             {.attn_mask = mask, .scale = 0.2, .enable_gqa = true},
                                             {.is_causal = true, .enable_gqa = true}}) {
        CAPTURE(sizes, ag::to_string(dtype), options.is_causal, options.attn_mask.defined());
        const Tensor exact =
            scaled_dot_product_attention(q.to(ag::float64), k.to(ag::float64), v.to(ag::float64), options);
        CHECK(error_between(scaled_dot_product_attention(q, k, v, options), exact) < tolerance);
      }
    }
  }
}

DEVICE_TEST_CASE("dropout fuses with its neighbours, and drops what it drops eagerly", "[contractions]") {
  for (const Shape& shape : {Shape{37, 64}, Shape{11, 13}}) {
    for (const double p : {0.3, 1.0}) {
      CAPTURE(shape, p);
      const Tensor input = ag::randn(shape, {.device = device});
      const auto passes = [&](const Tensor& values) {
        const Tensor x = values.detach().requires_grad_();
        const Tensor y = layer_norm(x + dropout(x.sin(), {p}), shape[1]) * dropout(x.t(), {p / 2}).t();
        y.backward(values);
        return Tensors{y.detach(), x.grad()};
      };
      EveryRewrite compiled{passes};
      for (const int seed : {1, 2}) {
        ag::manual_seed(seed);
        const Tensors expected = passes(input);
        ag::manual_seed(seed);
        const Tensors results = compiled(input);
        for (std::size_t k = 0; k < results.size(); ++k) CHECK(error_between(results[k], expected[k]) < 1e-5);
      }
      INFO(compiled.trace());
      CHECK(count_in(compiled.trace(), "dropout_mask(") == 2);
      CHECK(count_in(compiled.trace(), "dropout(") == 0);
    }
  }
}

DEVICE_TEST_CASE("a repeated elementwise step runs once, unless its operand has changed", "[contractions]") {
  const std::string trace = trace_if_equal_to_eager(
      [=] {
        const Tensor start = ag::randn({9, 9}, {.device = device});
        return [=] {
          const Tensor x = start.flip(0);
          Tensors results{matmul(x.sin(), x), matmul(x, x.sin()), matmul(x * 2, x * 3)};
          x[0].add_(1);
          results.push_back(matmul(x.sin(), x));
          return results;
        };
      },
      1e-5);
  CHECK(count_in(trace, "sin") == 2);
}

DEVICE_TEST_CASE("temporaries lie in results that are not yet written", "[contractions]") {
  const std::string trace = trace_if_equal_to_eager(
      [=] {
        const Tensor x = ag::randn({512, 512}, {.device = device});
        return [=] {
          const Tensor sums = x.flip(0).cumsum(1).flip(1).sum(0);
          return Tensors{x * sums, x + sums};
        };
      },
      1e-5);
  CHECK_THAT(trace, ContainsSubstring("an arena of 0.0 MiB"));
}
