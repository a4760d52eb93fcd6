#include "compile/blocks.hpp"

#include <numeric>
#include <random>

namespace blocks {
namespace {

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

}  // namespace

Tensor mixed_orders(const Tensor& x, const Tensors& p) {
  const Tensor by_columns = layer_norm(x, x.size(1), {p[0], p[1]}).t().contiguous().flip(1).t();
  return layer_norm(x + by_columns, x.size(1), {p[1]});
}

std::vector<Block> partly_read_masks() {
  using In = const Tensor&;
  using P = const Tensors&;
  return {[](In x, P) {
            const Tensor dropped = dropout(x);
            Tensor y = x;
            for (std::int64_t k = 0; k < 8; ++k) y = y * (dropped[1][k].sin().view({1}).flip(0) + 2);
            return y;
          },
          [](In x, P p) {
            const Tensor product = (x.detach() + x.detach().flip(0)) * p[1].detach();
            Tensor y = x + product.flip(1);
            for (std::int64_t k = 0; k < 8; ++k) y = y * ((product[1][k] > 0).view({1}).flip(0) + 1);
            return y;
          },
          [](In x, P) { return pad(dropout(x), {8, 8, 40, 40}).sin(); }};
}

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
      {"rotary by turned pairs", 4, false,
       [](In x, P p) {
         const Tensors pair = x.unflatten(-1, {-1, 2}).unbind(-1);
         return (x * p[0].detach()) + (ag::stack({-pair[1], pair[0]}, -1).flatten(-2) * p[1].detach());
       }},
      {"a gate of pairs", 4, false, [](In x, P) { return silu(x.slice(1, 0, {}, 2)) * x.slice(1, 1, {}, 2); }},
      {"softmax through its maximum", 5, false,
       [](In x, P) {
         const Tensor weights = (x - x.amax(-1, kept)).exp();
         return weights / weights.sum(-1, kept);
       }},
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
      {"over the norm of a shifted copy", 5, false,
       [](In x, P) { return x / pad(x.detach(), {8, -8}, {.value = 0.5}).norm(); }},
      {"group norm of rows", 5.1, false, [](In x, P p) { return group_norm(x, 2, {p[0], p[1]}); }},
      {"a slice scaled in place", 8.5, false,
       [](In x, P) {
         const Tensor y = x.sin();
         y.narrow(1, 0, x.size(1) / 4).mul_(3);
         return y;
       }},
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
      {"layer norm of channels, modulated", 5.1, true,
       [](In x, P p) {
         const Tensor by_sample = ag::linspace(1, 2, x.size(0), {p[0].dtype(), x.device()}).view({-1, 1, 1, 1});
         const Tensor normal = layer_norm(x.permute({0, 2, 3, 1}), x.size(1), {p[0]});
         return ((normal * (by_sample * p[1])) + (by_sample * p[0])).permute({0, 3, 1, 2});
       }},
      {"shuffle of four groups", 5, true,
       [](In x, P) { return silu(x).unflatten(1, {4, -1}).transpose(1, 2).flatten(1, 2); }},
      {"squeeze and excite", 7, true, [](In x, P p) { return x * (x.mean({2, 3}, kept) * channels(p[0])).sigmoid(); }},
      {"layer norm of channels", 5.1, true,
       [](In x, P p) { return layer_norm(x.permute({0, 2, 3, 1}), x.size(1), {p[0], p[1]}).permute({0, 3, 1, 2}); }},
  };
}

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

std::vector<unsigned> seeds(unsigned count) {
  unsigned first = 0;
  if (const char* const wanted = std::getenv("CUDNNXX_TEST_PROGRAMS"))
    REQUIRE(std::sscanf(wanted, "%u:%u", &first, &count) == 2);
  std::vector<unsigned> all(count);
  std::iota(all.begin(), all.end(), first);
  return all;
}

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

}  // namespace blocks
