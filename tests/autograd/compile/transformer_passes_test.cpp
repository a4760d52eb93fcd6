// Each rewrite of a transformer's step is made where it should be, and gives the eager results.
#include <functional>
#include <random>

#include "compile/rewrites.hpp"

namespace {

constexpr ag::GeluOptions tanh_form{.approximate = ag::Approximate::tanh};
constexpr double bfloat16_tolerance = 0x1p-6;

Tensor leaf(const Shape& shape, ag::Device device, ag::DType dtype = ag::float32) {
  return (ag::randn(shape, {dtype, device}) * (shape.size() == 2 ? 0.2 : 1)).requires_grad_();
}

/// Checks a replay of `function` and its gradients against eager ones, and returns the rewritten trace.
std::string check_compiled(const Tensors& leaves, double tolerance, const std::function<Tensor()>& function) {
  const Tensor dy = ag::randn_like(function());
  const auto step = [&] {
    for (const Tensor& x : leaves) x.set_grad({});
    Tensors results{function()};
    if (!leaves.empty()) results[0].backward(dy);
    for (const Tensor& x : leaves) results.push_back(x.grad());
    return results;
  };
  const Tensors expected = step();
  auto compiled = ag::compile(step);
  compiled();
  const Tensors actual = compiled();
  for (std::size_t i = 0; i < actual.size(); ++i) {
    INFO("result " << i << " of\n" << compiled.trace());
    CHECK(actual[i].dtype() == expected[i].dtype());
    CHECK(error_between(actual[i], expected[i]) <= tolerance);
  }
  return compiled.trace();
}

void check_gelu_in_product(ag::Device device, bool timed) {
  const ag::DType dtype = GENERATE(ag::float16, ag::bfloat16);
  const auto [width, biased] =
      GENERATE(std::pair{264, true}, std::pair{64, false}, std::pair{27, true}, std::pair{16392, true});
  ag::backends::cudnn.benchmark = timed;
  Tensors x{leaf({2, width > 1000 ? 4 : 68, 16}, device), leaf({width, 16}, device), leaf({8, width}, device)};
  if (biased) x.push_back(leaf({width}, device));
  const auto network = [&] {
    const ag::AutocastGuard autocast{device, {.dtype = dtype}};
    return linear(gelu(linear(x[0], x[1], biased ? x[3] : Tensor{}), tanh_form), x[2]);
  };
  const double tolerance = dtype == ag::float16 ? 0x1p-8 : bfloat16_tolerance;
  const std::string training = check_compiled(x, tolerance, network);
  check_compiled({}, tolerance, [&] { return network().detach(); });
  ag::backends::cudnn.benchmark = false;
  CHECK(kernels_with(training, "gelu_tanh_backward sum") == (biased ? 1 : 0));
  CHECK(steps_named(training, "sum") == 0);
}

}  // namespace

DEVICE_TEST_CASE("a norm takes the residual, the conversions and the bias gradient", "[passes][norm]") {
  const std::int64_t width = GENERATE(24, 27, 768);
  const bool centered = GENERATE(true, false);
  const Tensors x{leaf({3, 11, width}, device), leaf({width, width}, device), leaf({width}, device),
                  leaf({width}, device), leaf({8, width}, device)};
  const std::string trace = check_compiled(x, bfloat16_tolerance, [&] {
    const ag::AutocastGuard autocast{device, {.dtype = centered ? ag::bfloat16 : ag::float16}};
    const Tensor sum = x[0] + linear(x[0], x[1], x[2]);
    const Tensor normal = centered ? layer_norm(sum, width, {x[3]}) : rms_norm(sum, width, {x[3]});
    return ag::cat({linear(normal, x[4]).to(ag::float32), sum.square() * 0.01}, 2);
  });
  INFO(trace);
  CHECK(kernels_with(trace, centered ? "[add sum sub norm" : "[add norm") == 1);
  CHECK(steps_named(trace, "sum") == 0);
}

DEVICE_TEST_CASE("a norm after the residual takes it in every type", "[passes][norm]") {
  const ag::DType dtype = GENERATE(ag::float64, ag::float32, ag::bfloat16);
  const double tolerance = dtype == ag::float64 ? 1e-12 : dtype == ag::float32 ? 1e-5 : bfloat16_tolerance;
  const Tensors x{leaf({2, 5, 40}, device, dtype), leaf({2, 5, 40}, device, dtype), leaf({40}, device, dtype)};
  const std::string trace = check_compiled(x, tolerance, [&] {
    const Tensor y = layer_norm(x[0] + x[1], 40, {.bias = x[2]});
    const Tensor shifted = y + x[2];
    return layer_norm(shifted, 40) * layer_norm((y + x[0]).transpose(0, 1), 40).transpose(0, 1) + shifted;
  });
  CHECK(steps_named(trace, "layer_norm") + steps_named(trace, "layer_norm_backward") == 0);
}

DEVICE_TEST_CASE("GELU's gradient between two products takes the bias gradient", "[passes][gelu]") {
  check_gelu_in_product(device, false);
}

// racecheck runs out of memory over the candidates that cuBLASLt offers. It sees our kernels in the case above.
DEVICE_TEST_CASE("timed products around a GELU give the same", "[passes][gelu][no_racecheck]") {
  check_gelu_in_product(device, true);
}

DEVICE_TEST_CASE("the gradients of a linear layer are written as float32", "[passes][linear]") {
  const bool transposed = GENERATE(false, true);
  // 257 is no bfloat16 number.
  const Tensor x = ag::ones({257, 8}, {ag::bfloat16, device});
  const Tensor weight = leaf(transposed ? Shape{8, 16} : Shape{16, 8}, device);
  const Tensor bias = leaf({16}, device);
  const auto layer = [&](const Tensor& input) {
    const ag::AutocastGuard autocast{device, {.dtype = ag::bfloat16}};
    return linear(input, transposed ? weight.t() : weight, bias);
  };
  ag::compile([&] { layer(x).sum().backward(); })();
  CHECK(reals(weight.grad()) == Reals(128, 257));
  CHECK(reals(bias.grad()) == Reals(16, 257));
  const Tensor varied = ag::randn_like(x);
  check_compiled({weight, bias}, bfloat16_tolerance, [&] { return layer(varied); });
}

DEVICE_TEST_CASE("attention writes the gradient of a packed projection with no cat", "[passes][attention]") {
  const bool in_order = GENERATE(true, false);
  const Tensors x{leaf({2, 32, 96}, device, ag::bfloat16)};
  const std::string trace = check_compiled(x, bfloat16_tolerance, [&] {
    Tensors parts = x[0].chunk(3, 2);
    for (Tensor& part : parts) part = part.view({2, 32, 2, 16}).transpose(1, 2);
    return scaled_dot_product_attention(parts[in_order ? 0 : 1], parts[in_order ? 1 : 0], parts[2],
                                        {.is_causal = true});
  });
  CHECK(steps_named(trace, "cat") == (in_order ? 0 : 1));
}

DEVICE_TEST_CASE("the gradient of a projection that is unbound for attention is not copied", "[passes][attention]") {
  const Tensors x{leaf({2, 32, 96}, device, ag::bfloat16)};
  const std::string trace = check_compiled(x, bfloat16_tolerance, [&] {
    const Tensors parts = x[0].sin().view({2, 32, 3, 2, 16}).permute({2, 0, 3, 1, 4}).unbind(0);
    return scaled_dot_product_attention(parts[0], parts[1], parts[2]);
  });
  INFO(trace);
  CHECK(steps_named(trace, "cat") + count_in(trace, "where") == 0);
}

DEVICE_TEST_CASE("a cat of neighbouring parts is their whole, and of others is not", "[passes]") {
  const Tensors x{leaf({6, 4, 10}, device)};
  check_compiled(x, 1e-5, [&] {
    const Tensor y = x[0].cumsum(1);
    const Tensor moved = ag::stack(y.unbind(1), 2).permute({0, 2, 1}).contiguous();
    const Tensor inner = ag::cat({y.narrow(2, 1, 1), y.narrow(2, 2, 8), y.narrow(2, 0, 1)}, 2);
    return (moved.sin() * moved.cumsum(0)) + ag::cat(y.chunk(2, 0), 0).cos() + inner +
           ag::stack({y.select(1, 3), y.select(1, 2), y.select(1, 1), y.select(1, 0)}, 1);
  });
}

DEVICE_TEST_CASE("a tied embedding adds its gradient in place", "[passes][embedding]") {
  const Tensors x{leaf({13, 8}, device)};
  const Tensor ids = ag::randint(13, {40}, {.device = device});
  const std::string trace = check_compiled(x, 1e-5, [&] { return linear(embedding(ids, x[0]), x[0]); });
  CHECK(steps_named(trace, "embedding_backward") == 1);
  CHECK(steps_named(trace, "add") == 0);
}

DEVICE_TEST_CASE("cross-entropy over many classes and its gradient are one op", "[passes][loss]") {
  // Rows that start at every alignment, rows of whole packs, and rows too long for a GPU's shared memory.
  const std::int64_t classes = GENERATE(4099, 50304, 130001);
  const ag::DType dtype = classes == 4099 ? ag::float16 : ag::bfloat16;
  const std::int64_t rows = classes == 4099 ? 9 : 2;
  const ag::Reduction reduction = GENERATE(ag::Reduction::mean, ag::Reduction::none);
  const Tensors x{leaf({rows, classes}, device, dtype)};
  const Tensor labels =
      ag::tensor<std::int64_t>({classes - 1, 0, -100, 7, 8, 1, classes - 2, 2000, 3}, {.device = device})
          .narrow(0, 0, rows);
  const auto loss = [&] {
    return cross_entropy((x[0] * 16).flip(1), labels,
                         {.reduction = reduction, .label_smoothing = classes == 4099 ? 0.1 : 0});
  };
  const double tolerance = dtype == ag::float16 ? 0x1p-10 : 0x1p-7;
  CHECK(steps_named(check_compiled(x, tolerance, loss), "cross_entropy_with_gradient") == 1);
  // Here the incoming gradient needs the loss.
  CHECK(steps_named(check_compiled(x, tolerance, [&] { return loss().square(); }), "cross_entropy_with_gradient") == 0);

  auto step = ag::compile([&] { loss().sum().backward(); });
  labels[1].fill_(classes);
  CHECK_REFUSED((step(), ag::cuda::synchronize(device)),
                fmt::format("cross_entropy: label {} is out of range", classes));
}

DEVICE_TEST_CASE("cross-entropy's gradient overwrites logits only if they are done with", "[passes][loss]") {
  const bool read_later = GENERATE(false, true);
  const Tensor x = leaf({64, 4096}, device, GENERATE(ag::float32, ag::bfloat16));
  const Tensor labels = ag::randint(4096, {64}, {.device = device});
  const Tensor total = ag::zeros({}, {.device = device});
  const auto step = [&] {
    const Tensor logits = x.flip(1);
    const Tensor loss = cross_entropy(logits, labels);
    total.add_(loss.detach());
    const Tensor slope = ag::grad({loss}, {logits})[0].amin();
    return std::pair{slope * 64, read_later ? logits.detach().amax() : loss};
  };
  const auto expected = step();
  const auto once = total.item<double>();
  auto compiled = ag::compile(step);
  const auto actual = compiled();
  CHECK(error_between(actual.first, expected.first) < 0x1p-7);
  CHECK(error_between(actual.second, expected.second) < 0x1p-7);
  CHECK(total.item<double>() == Approx(2 * once).epsilon(0x1p-7));

  const std::string trace = compiled.trace();
  INFO(trace);
  const double copies = arena_mebibytes(trace) / (element_size(x.dtype()) / 4.0);
  CHECK(copies == Approx(read_later ? 2 : 1).margin(0.2));
}

DEVICE_TEST_CASE("every block of GPT-2 is rewritten", "[passes][gpt2]") {
  ag::models::GPT2 model{{.vocab_size = 40, .n_positions = 32, .n_embd = 32, .n_layer = 2, .n_head = 2}};
  model.to(device);
  model.eval();
  const Tensor ids = ag::randint(40, {2, 32}, {.device = device});
  const std::string trace = check_compiled(model.parameters(), 2 * bfloat16_tolerance, [&] {
    const ag::AutocastGuard autocast{device, {.dtype = ag::bfloat16}};
    return model(ids);
  });
  INFO(trace);
  CHECK(kernels_with(trace, "add sum sub norm") == 5);
  CHECK(kernels_with(trace, "gelu_tanh_backward sum") == 2);
  CHECK(steps_named(trace, "cat") == 0);
  // Those that are left give the gradients of the attention's input bias.
  CHECK(steps_named(trace, "sum") == 2);
}

DEVICE_TEST_CASE("random graphs of a transformer's parts give the eager results", "[passes]") {
  constexpr std::int64_t width = 16;
  for (unsigned seed = 0; seed < (device.is_cpu() ? 80 : 4); ++seed) {
    CAPTURE(seed);
    ag::manual_seed(seed);
    // Only half types reach the fused products, and only float64 shows a small mistake.
    const bool is_half = seed % 2 == 0;
    const auto make = [&](const Shape& shape) { return leaf(shape, device, is_half ? ag::float32 : ag::float64); };
    const Tensors x{make({11, width}), make({width, width}), make({width}), make({3 * width, width}), make({width})};
    const Tensor ids = ag::randint(11, {2, 8}, {.device = device});
    check_compiled(x, is_half ? 4 * bfloat16_tolerance : 1e-11, [&] {
      const ag::AutocastGuard autocast{device, {.dtype = ag::bfloat16}};
      const auto attend = [&](const Tensor& input) {
        Tensors parts = linear(input, x[3]).split(width, 2);
        for (Tensor& part : parts) part = part.view({2, 8, 2, width / 2}).transpose(1, 2);
        const Tensor heads = scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true});
        return heads.transpose(1, 2).reshape({2, 8, width});
      };
      std::mt19937 engine{seed};
      Tensors values{linear(embedding(ids, x[0]), x[1], x[2]) + x[4] + x[3].sum({0})};
      const auto pick = [&] {
        return values[values.size() - 1 - (engine() % std::min<std::size_t>(values.size(), 3))];
      };
      for (int i = 0; i < 6; ++i) {
        const Tensor a = values.back();
        switch (engine() % 6) {
          case 0: values.push_back(layer_norm(a + pick(), width, {x[4], x[2]})); break;
          case 1: values.push_back(rms_norm(pick(), width, {x[4]}) + a); break;
          case 2: values.push_back(linear(gelu(linear(a, x[1], x[2]), tanh_form), x[1])); break;
          case 3: values.push_back(pick() + linear(a, x[1], x[4])); break;
          case 4: values.push_back(a + attend(pick())); break;
          default: values.push_back(gelu(a, tanh_form)); break;
        }
      }
      return linear(values.back(), x[0]);
    });
  }
}
