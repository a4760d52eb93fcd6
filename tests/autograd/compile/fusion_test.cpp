// Blocks that no pass knows by name: they give the eager results, and move no more memory than they must.
#include <random>

#include "compile/rewrites.hpp"

namespace {

using Block = std::function<Tensor(const Tensor&, const Tensors&)>;
constexpr ag::ReduceOptions kept{.keepdim = true};
constexpr auto channels_last = ag::MemoryFormat::channels_last;

struct Case {
  std::string name;
  double most;  ///< Of the bytes that both passes move, in units of the input's.
  bool takes_images;
  Block block;
};

Tensor norm_of_batch(const Tensor& x, const Tensors& p) {
  return batch_norm(x, {}, {}, {.weight = p[0], .bias = p[1], .training = true});
}

Tensor channels(const Tensor& values) { return values.view({-1, 1, 1}); }

Tensor rotated(const Tensor& x, const Tensors& p) {
  const Tensors halves = x.chunk(2, -1);
  return (x * p[0].detach()) + (ag::cat({-halves[1], halves[0]}, -1) * p[1].detach());
}

Tensor rotated_in_pairs(const Tensor& x, const Tensors& p) {
  const Tensor cos = p[0].detach().slice(0, 0, {}, 2);
  const Tensor sin = p[1].detach().slice(0, 0, {}, 2);
  const Tensor even = x.slice(-1, 0, {}, 2);
  const Tensor odd = x.slice(-1, 1, {}, 2);
  return ag::stack({(even * cos) - (odd * sin), (even * sin) + (odd * cos)}, -1).flatten(-2);
}

Tensor standardised(const Tensor& x, const Shape& dims) {
  return (x - x.mean(dims, kept)) * (x.var(dims, {0, true}) + 1e-5).rsqrt();
}

Tensor scaled(const Tensor& x, const Tensors& p) { return (x * channels(p[0])) + channels(p[1]); }

std::vector<Case> cases() {
  const auto mean = [](const Tensor& x) { return x.mean(-1, kept); };
  using In = const Tensor&;
  using P = const Tensors&;
  return {
      {"rms_norm", 5, false, [](In x, P p) { return rms_norm(x, x.size(1), {p[0]}); }},
      {"rms norm by hand", 5, false, [=](In x, P p) { return p[0] * (x * (mean(x.pow(2)) + 1e-6).rsqrt()); }},
      {"layer norm by hand", 5, false,
       [=](In x, P p) {
         const Tensor centred = x - mean(x);
         return (centred * (mean(centred.square()) + 1e-6).rsqrt() * p[0]) + p[1];
       }},
      {"layer norm by var", 5, false,
       [=](In x, P p) { return (x - mean(x)) / (x.var(-1, {0, true}) + 1e-5).sqrt() * p[0]; }},
      {"layer norm between gates", 5, false,
       [](In x, P p) { return gelu(layer_norm(silu(x), x.size(1), {p[0], p[1]})); }},
      {"masked softmax", 5, false, [](In x, P p) { return ((x * 0.125) + p[1].detach()).softmax(-1); }},
      {"softmax by hand", 5, false,
       [](In x, P) {
         const Tensor weights = (x - x.detach().amax(-1, kept)).exp();
         return weights / weights.sum(-1, kept);
       }},
      {"capped log_softmax", 5, false, [](In x, P) { return ((x / 3).tanh() * 3).log_softmax(-1); }},
      {"normalize", 5, false, [](In x, P p) { return normalize(x * p[0]); }},
      {"bias and relu", 4.1, false, [](In x, P p) { return relu(x + p[1]); }},
      {"rotary", 4, false, rotated},
      {"rotary in pairs", 4, false, rotated_in_pairs},
      {"a gate of slices", 4, false,
       [](In x, P) { return silu(x.slice(1, 0, x.size(1) / 2)) * x.slice(1, x.size(1) / 2); }},
      {"tanh with a learned slope", 5, false, [](In x, P p) { return (x * p[1].mean()).tanh() * p[0]; }},
      {"normalize with a learned length", 5, false, [](In x, P p) { return x * p[0].mean() / x.norm({2, -1, true}); }},
      {"softmax by max", 6, false,
       [](In x, P) {
         const Tensor weights = (x - x.max(-1, kept).values).exp();
         return weights / weights.sum(-1, kept);
       }},
      {"two gates", 5, false,
       [](In x, P) {
         const Tensors halves = x.chunk(2, -1);
         return ag::cat({silu(halves[0]) * halves[1], halves[0].tanh() - halves[1]}, -1);
       }},
      {"shift", 5, false, [](In x, P p) { return lerp(x, pad(x.sin(), {0, 0, 1, -1}), p[0]); }},
      {"batch norm, relu", 8, true, [](In x, P p) { return norm_of_batch(x, p).relu(); }},
      {"batch norm, silu", 8, true, [](In x, P p) { return silu(norm_of_batch(x, p)); }},
      {"batch norm, relu6", 8, true, [](In x, P p) { return relu6(norm_of_batch(x, p) * 4); }},
      {"batch norm, hardswish", 8, true, [](In x, P p) { return hardswish(norm_of_batch(x, p)); }},
      {"mish, batch norm", 8, true, [](In x, P p) { return norm_of_batch(mish(x), p); }},
      {"batch norm with a shortcut", 8, true, [](In x, P p) { return leaky_relu(norm_of_batch(x, p) + x, 0.1); }},
      {"group norm, silu", 8, true, [](In x, P p) { return silu(group_norm(x, 4, {p[0], p[1]})); }},
      {"instance norm", 8, true, [](In x, P p) { return group_norm(x, x.size(1), {p[0], p[1]}).relu(); }},
      {"batch norm by var", 8, true, [](In x, P p) { return silu(scaled(standardised(x, {0, 2, 3}), p)); }},
      {"batch norm by hand", 8, true,
       [](In x, P p) {
         const Tensor centred = x - x.mean({0, 2, 3}, kept);
         return silu(scaled(centred / (centred.pow(2).mean({0, 2, 3}, kept) + 1e-5).sqrt(), p));
       }},
      {"instance norm by var", 8, true, [](In x, P p) { return silu(scaled(standardised(x, {2, 3}), p)); }},
      {"group norm by var", 9, true,
       [](In x, P p) { return silu(scaled(standardised(x.unflatten(1, {4, -1}), {2, 3, 4}).flatten(1, 2), p)); }},
      {"group norm, modulated", 8, true,
       [](In x, P p) {
         const Tensor by_sample = ag::linspace(1, 2, x.size(0), {p[0].dtype(), x.device()}).view({-1, 1, 1, 1});
         return silu((group_norm(x, 4, {p[0], p[1]}) * (by_sample * channels(p[1]))) + (by_sample * channels(p[0])));
       }},
      {"batch norm, upsampling", 15, true,
       [](In x, P p) { return interpolate(silu(norm_of_batch(x, p)), {.scale_factor = 2.0}); }},
      {"batch norm, average pooling", 5.8, true, [](In x, P p) { return avg_pool2d(silu(norm_of_batch(x, p)), 2); }},
      {"squeeze and excite", 7, true, [](In x, P p) { return x * (x.mean({2, 3}, kept) * channels(p[0])).sigmoid(); }},
      {"layer norm of channels", 5.1, true,
       [](In x, P p) { return layer_norm(x.permute({0, 2, 3, 1}), x.size(1), {p[0], p[1]}).permute({0, 3, 1, 2}); }},
  };
}

/// A step in which the block's input and incoming gradient come from kernels that nothing fuses with.
MakeStep step_for(const Block& block, const Shape& shape, ag::TensorOptions options, ag::MemoryFormat format) {
  return [=] {
    const ag::DType wide = options.dtype == ag::float64 ? ag::float64 : ag::float32;
    const Tensors p{(ag::rand({shape[1]}, {wide, options.device}) + 0.5).requires_grad_(),
                    ag::randn({shape[1]}, {wide, options.device, true})};
    const Tensor x = ag::randn(shape, options).contiguous(format);
    return [=] {
      const Tensor leaf = x.flip(0).requires_grad_();
      for (const Tensor& parameter : p) parameter.set_grad({});
      const Tensor y = block(leaf, p).to(x.dtype()).contiguous(format);
      y.backward(y.detach().flip(1));
      Tensors results{y.detach().flip(0), leaf.grad().flip(0)};
      for (const Tensor& parameter : p) {
        if (parameter.grad().defined()) results.push_back(parameter.grad());
      }
      return results;
    };
  };
}

/// Ops of every kind that is fused, drawn from `seed`, and then the gradients of the leaves.
Tensors random_program(unsigned seed, ag::TensorOptions options) {
  std::mt19937 engine{seed};
  const auto below = [&](std::int64_t count) { return static_cast<std::int64_t>(engine() % count); };
  const auto one_of = [&](const Shape& choices) { return choices[below(std::ssize(choices))]; };
  const Shape shape{one_of({1, 2, 3, 70}), one_of({2, 6, 8, 24}), one_of({1, 4, 9}), one_of({3, 8, 16, 100})};
  Tensors leaves;
  const auto leaf = [&](const Shape& sizes) {
    const Tensor values = ag::randn(sizes, options);
    return leaves.emplace_back(
        (sizes.size() == 4 && below(2) == 0 ? values.contiguous(channels_last) : values).requires_grad_());
  };
  Tensors values{leaf(shape)};
  const auto pick = [&] { return values[values.size() - 1 - below(std::min<std::int64_t>(std::ssize(values), 3))]; };
  for (int i = 0; i < 7; ++i) {
    const Tensor a = pick();
    const Tensor b = pick();
    const std::int64_t d = below(4);
    const std::int64_t cut = below(shape[d]);
    const Shape dims = below(2) == 0 ? Shape{d} : std::vector<Shape>{{2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}}[d];
    Shape repeated = shape;
    for (const std::int64_t dim : dims) repeated[dim] = 1;
    Shape padding(8);
    padding[6 - (2 * d)] = cut;
    padding[7 - (2 * d)] = -cut;
    switch (below(17)) {
      case 0: values.push_back((a * leaf(repeated)) + b); break;
      case 1: values.push_back(relu(a + leaf(shape))); break;
      case 2: values.push_back(a - b.tanh().mean(dims, kept)); break;
      case 3: values.push_back(a / (b.square().sum(dims, kept) + 1).sqrt()); break;
      case 4: values.push_back(a + (b + leaf(shape)).amin(dims, kept)); break;
      case 5: values.push_back(a.softmax(d) + b); break;
      case 6: values.push_back(layer_norm(a + leaf(shape), shape[3], {leaf({shape[3]}), leaf({shape[3]})})); break;
      case 7: values.push_back(group_norm(a + leaf(shape), 2, {leaf({shape[1]}), leaf({shape[1]}), 0.1})); break;
      case 8: values.push_back(batch_norm(a + leaf(shape), {}, {}, {leaf({shape[1]}), leaf({shape[1]}), true})); break;
      case 9: values.push_back(ag::cat({a.narrow(d, cut, shape[d] - cut).sin(), b.narrow(d, 0, cut)}, d)); break;
      case 10: values.push_back(pad(a * 2, padding, {.value = 0.5}) * b); break;
      case 11: values.push_back(silu(a.transpose(d, 3).reshape(shape)) - b); break;
      case 12: values.push_back(where(b.detach().flip(d) > 0.3, a, a.norm({2, dims, true}))); break;
      case 13: values.push_back((a - a.mean(dims, kept)) / (b.var(dims, {0, true}) + 1).sqrt() * leaf({})); break;
      case 14: values.push_back(ag::cat({a.slice(d, 1, {}, 2).sin(), a.slice(d, 0, {}, 2)}, d) * b); break;
      case 15: values.push_back(avg_pool2d(interpolate(a, {.scale_factor = {1.0, 2.0}}).sin(), {1, 2}) + b); break;
      default: values.push_back((a * 1.5).add_(b.select(d, cut).unsqueeze(d)).relu_()); break;
    }
  }
  const Tensor last = values.back() + values[0];
  last.backward(ag::randn_like(last));
  // One vector, since a gradient that cancels to zero has no scale of its own.
  Tensors gradients;
  for (const Tensor& x : leaves) {
    if (x.grad().defined()) gradients.push_back(x.grad().flatten());
  }
  return {last, pick().detach(), ag::cat(gradients)};
}

}  // namespace

TEST_CASE("a block moves no more memory than its arithmetic needs", "[fusion]") {
  for (const Case& each : cases()) {
    const Shape shape = each.takes_images ? Shape{4, 32, 48, 48} : Shape{512, 256};
    auto step = ag::compile(
        step_for(each.block, shape, {ag::float32}, each.takes_images ? channels_last : ag::MemoryFormat::contiguous)());
    const double bytes = 4.0 * static_cast<double>(step()[1].numel());
    double units = 0;
    for (const ag::Profile::Step& done : step.profile().steps)
      units += done.op == "flip" ? 0 : static_cast<double>(done.bytes) / bytes;
    INFO(each.name << "\n" << step.trace());
    CHECK(units < each.most + 0.1);
    CHECK(units >= 4);
  }
}

DEVICE_TEST_CASE("a fused block gives the eager results", "[fusion]") {
  // Part-filled tiles, rows of several warps, several blocks to a sum, and sizes that take no packs.
  const auto [rows, images, dtype, format] =
      GENERATE(std::tuple{Shape{301, 520}, Shape{5, 40, 23, 19}, ag::float32, channels_last},
               std::tuple{Shape{37, 54}, Shape{3, 12, 56, 60}, ag::float64, ag::MemoryFormat::contiguous});
  for (const Case& each : cases()) {
    CAPTURE(each.name, rows, images);
    trace_if_equal_to_eager(step_for(each.block, each.takes_images ? images : rows, {dtype, device},
                                     each.takes_images ? format : ag::MemoryFormat::contiguous),
                            dtype == ag::float64 ? 1e-11 : 1e-4);
  }
}

DEVICE_TEST_CASE("norms of long rows and in half types give the eager results", "[fusion]") {
  const auto [dtype, tolerance] =
      GENERATE(std::pair{ag::float32, 1e-4}, std::pair{ag::float16, 0x1p-8}, std::pair{ag::bfloat16, 0x1p-5});
  const Block of_rows = [](const Tensor& x, const Tensors& p) {
    return silu(layer_norm(x + 1, x.size(1), {p[0], p[1]}));
  };
  const Block of_groups = [](const Tensor& x, const Tensors& p) { return silu(group_norm(x + 1, 2, {p[0], p[1]})); };
  for (const Shape& shape : {Shape{9, 8192}, Shape{3, 20'008}, Shape{2, 9001}, Shape{3, 8, 60, 60}}) {
    CAPTURE(shape, ag::to_string(dtype));
    trace_if_equal_to_eager(
        step_for(shape.size() == 2 ? of_rows : of_groups, shape, {dtype, device}, ag::MemoryFormat::contiguous),
        tolerance);
  }
}

DEVICE_TEST_CASE("a variance that shares the mean's pass is as accurate as one that waits for it", "[fusion]") {
  const auto [level, spread] = GENERATE(std::pair{1e4, 1.0}, std::pair{0.0, 1e25}, std::pair{1e-25, 1e-26});
  const Tensor x = (ag::randn({5000, 8}, {.device = device}) * spread) + level;
  x.select(1, 3).fill_(level + (0.1 * spread));
  auto step = ag::compile([](const Tensor& data) {
    const Tensor leaf = data.detach().requires_grad_();
    const Tensor deviation = leaf.std(0);
    deviation.sum().backward();
    return Tensors{deviation.detach(), leaf.grad()};
  });
  const Tensors results = step(x);
  const Tensor exact = x.to(ag::float64).requires_grad_();
  exact.std(0).sum().backward();
  CHECK(kernels_with(step.trace(), "deviation") == 1);
  CHECK(error_between(results[0], exact.std(0)) < 1e-5);
  CHECK(error_between(results[1], exact.grad()) < 1e-3);
  // Equal elements have no spread, and so no gradient.
  CHECK(results[0][3].item<float>() == 0);
  CHECK(results[1].select(1, 3).abs().max().item<float>() == 0);
}

DEVICE_TEST_CASE("the gradients of slices are joined if they cover the tensor, however they are cut", "[fusion]") {
  using Cut = std::function<Tensors(const Tensor&)>;
  const auto pads_for = [&](const Cut& cut) {
    const Block block = [=](const Tensor& x, const Tensors&) {
      Tensors parts;
      for (const Tensor& part : cut(x)) parts.push_back((part * (1 + std::ssize(parts))).sin().flatten());
      return ag::cat(parts).view({2, -1});
    };
    const std::string trace = trace_if_equal_to_eager(
        step_for(block, {4, 12, 6}, {ag::float64, device}, ag::MemoryFormat::contiguous), 1e-12);
    return steps_named(trace, "pad");
  };
  const auto every = [](std::int64_t dim, std::int64_t step, const Shape& starts, const Tensor& x) {
    Tensors parts;
    for (const std::int64_t start : starts) parts.push_back(x.slice(dim, start, {}, step));
    return parts;
  };
  CHECK(pads_for([&](const Tensor& x) { return every(1, 3, {2, 0, 1, 0}, x); }) == 0);
  CHECK(pads_for([&](const Tensor& x) { return Tensors{x.slice(2, 1, {}, 2), x, x.slice(2, 0, {}, 2)}; }) == 0);
  CHECK(pads_for([](const Tensor& x) {
          Tensors parts;
          for (int k = 0; k < 4; ++k) parts.push_back(x.slice(1, k % 2, {}, 2).slice(2, k / 2, {}, 2));
          return parts;
        }) == 0);
  CHECK(pads_for([&](const Tensor& x) { return every(1, 3, {0, 2}, x); }) == 2);
  CHECK(pads_for([&](const Tensor& x) { return every(1, 2, {0, 3}, x); }) == 2);
  CHECK(pads_for([&](const Tensor& x) { return every(1, 5, {0, 1, 2, 3, 4}, x); }) == 5);
}

DEVICE_TEST_CASE("random programs of reductions, norms and rearrangements give the eager results", "[fusion]") {
  const char* const wanted = std::getenv("CUDNNXX_TEST_PROGRAMS");
  unsigned first = 0;
  unsigned count = device.is_cpu() ? 150 : 12;
  if (wanted != nullptr)
    REQUIRE(std::sscanf(wanted, "%u:%u", &first, &count) == 2);  // NOLINT(*-unchecked-string-to-number-conversion)
  int folds = 0;
  for (unsigned seed = first; seed < first + count; ++seed) {
    CAPTURE(seed);
    const ag::DType dtype = seed % 2 == 0 ? ag::float64 : ag::float32;
    const MakeStep make = [=] { return [=] { return random_program(seed, {dtype, device}); }; };
    folds += count_in(trace_if_equal_to_eager(make, dtype == ag::float64 ? 1e-10 : 2e-4), " sum");
  }
  CHECK(folds > static_cast<int>(count));
}
