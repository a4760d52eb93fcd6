// A user's own function, and gradient checkpointing.
#include "device/block_cache.hpp"
#include "helpers.hpp"

namespace {

using Tensors = std::vector<Tensor>;
using In = const Tensors&;

/// The identity, with its gradient reversed and scaled.
struct Reverse : ag::Function<Reverse> {
  double strength = 0;

  Tensor forward(const Tensor& x, double scale) {
    strength = scale;
    return x;
  }
  [[nodiscard]] Tensor backward(const Tensor& grad) const { return grad * -strength; }
};

/// exp(x) * scale + shift, from its saved result.
struct ScaledExp : ag::Function<ScaledExp> {
  Tensor forward(const Tensor& x, const Tensor& shift, const Tensor& scale) {
    Tensor y = shift.defined() ? (x.exp() * scale) + shift : x.exp() * scale;
    save_for_backward({y, shift, x});
    return y;
  }
  Tensors backward(const Tensor& grad) {
    In saved = saved_tensors();
    const Tensor unshifted = saved[1].defined() ? saved[0] - saved[1] : saved[0];
    return {grad * unshifted, grad, needs_input_grad(2) ? grad * saved[2].exp() : Tensor{}};
  }
};

struct SinCosSign : ag::Function<SinCosSign> {
  Tensors forward(const Tensor& x) {
    save_for_backward({x});
    return {x.sin(), x.cos(), x > 0};
  }
  Tensor backward(In grads) { return (grads[0] * saved_tensors()[0].cos()) - (grads[1] * saved_tensors()[0].sin()); }
};

/// Returns whatever gradients it was told to.
struct Returns : ag::Function<Returns> {
  std::vector<Shape> shapes;

  Tensor forward(const Tensor& x, const std::vector<Shape>& of_gradients) {
    shapes = of_gradients;
    return x * 1;
  }
  [[nodiscard]] Tensors backward(const Tensor& /*grad*/) const {
    Tensors grads;
    for (const Shape& shape : shapes) grads.push_back(ag::ones(shape));
    return grads;
  }
};

Tensor random_leaf(const Shape& shape, ag::Device device = {}) { return ag::randn(shape, {ag::float64, device, true}); }

std::int64_t bytes_in_use(ag::Device device) { return ag::detail::block_cache(device).bytes_in_use(); }

/// A layer with a weight of its own and random numbers.
struct Noisy {
  Tensor weight;

  Tensor operator()(const Tensor& x) const { return ((x * weight).tanh() * rand_like(x)).sin(); }
};

}  // namespace

DEVICE_TEST_CASE("a user's function gives its own gradient, also inside compile", "[function]") {
  const Tensor w = random_leaf({3}, device);
  const auto gradient = [&](const Tensor& x) { return ag::grad({(Reverse::apply(w, 0.5) * x).sum()}, {w})[0]; };
  auto compiled = ag::compile(gradient);
  for (const double value : {2, 4, 6}) {
    const Tensor x = full_like(w, value);
    CHECK(reals(gradient(x)) == Reals(3, -value / 2));
    CHECK(reals(compiled(x)) == Reals(3, -value / 2));
  }
  CHECK(w.is_leaf());
  const Reals before = reals(w);
  CHECK(reals(ag::grad({Reverse::apply(w, 1.0).mul_(2).sum()}, {w})[0]) == Reals(3, -2));
  CHECK(reals(w) == before);
}

TEST_CASE("a user's function broadcasts, skips absent tensors and has second derivatives", "[function]") {
  const Tensors inputs{random_leaf({2, 3}), random_leaf({3}), random_leaf({})};
  for (const ag::CheckedFunction& function : std::vector<ag::CheckedFunction>{
           [](In x) { return ScaledExp::apply(x[0], x[1], x[2]); },
           [](In x) { return ScaledExp::apply(x[0], Tensor{}, x[2]); },
           [](In x) { return SinCosSign::apply(x[0])[1]; },
       }) {
    CHECK(ag::gradcheck(function, inputs));
    CHECK(ag::gradgradcheck(function, inputs));
  }
  CHECK_FALSE(SinCosSign::apply(inputs[0])[2].requires_grad());
  CHECK_FALSE(Reverse::apply(ag::ones({1}), 1.0).requires_grad());
}

TEST_CASE("a user's function frees what it saved, and is named in errors", "[function]") {
  const Tensor x = random_leaf({100});
  const std::int64_t before = bytes_in_use({});
  static_cast<void>(ag::grad({ScaledExp::apply(x, x, x).sum()}, {x}, {.create_graph = true}));
  CHECK(bytes_in_use({}) == before);

  const Tensor y = ScaledExp::apply(x, x, x);
  y.detach().zero_();
  CHECK_REFUSED(y.sum().backward(), "ScaledExp saved for its gradient has since been changed in place");
  CHECK_REFUSED(Returns::apply(x, std::vector<Shape>{}).sum().backward(),
                "Returns: expected backward to return a gradient for each of the 1 tensor arguments, got 0");
  CHECK_REFUSED(Returns::apply(x, std::vector<Shape>{{4, 25}}).sum().backward(),
                "expected a gradient of shape [100] on cpu for tensor argument 0, got [4, 25] on cpu");
}

DEVICE_TEST_CASE("checkpoints repeat their random numbers, nested or not, eagerly or compiled", "[checkpoint]") {
  const Noisy layer{random_leaf({6}, device)};
  const auto plain = [&](const Tensor& x) { return layer(layer(layer(x))); };
  const auto nested = [&](const Tensor& x) {
    return ag::checkpoint(layer, ag::checkpoint([&](const Tensor& y) { return layer(ag::checkpoint(layer, y)); }, x));
  };
  const auto step_of = [&](const std::function<Tensor(const Tensor&)>& network) {
    return [&layer, network](const Tensor& x) {
      layer.weight.set_grad({});
      network(x).sum().backward();
      return ag::cat({layer.weight.grad(), rand_like(x)});
    };
  };
  const Tensor x = ag::randn({6}, {ag::float64, device});
  const auto three_steps = [&](auto step) {
    ag::manual_seed(9);
    return ag::stack({step(x), step(x), step(x)});
  };
  const Tensor expected = three_steps(step_of(plain));
  CHECK(equal(three_steps(step_of(nested)), expected));
  CHECK(error_between(three_steps(ag::compile(step_of(nested))), expected) < 1e-12);
}

DEVICE_TEST_CASE("a checkpoint keeps only its arguments, and runs again once for each pass", "[checkpoint]") {
  constexpr std::int64_t bytes = 8 << 10;
  const Tensor x = random_leaf({bytes / 8}, device);
  int runs = 0;
  const auto deep = [&](Tensor y) {
    ++runs;
    for (int i = 0; i < 20; ++i) y = y.sin();
    return y.sum();
  };
  const std::int64_t before = bytes_in_use(device);
  {
    const Tensor loss = ag::checkpoint(deep, x);
    CHECK(bytes_in_use(device) - before < bytes);
    loss.backward({.retain_graph = true});
    CHECK(runs == 2);
    loss.backward();
    CHECK(runs == 3);
    CHECK(error_between(x.grad(), 2 * ag::grad({deep(x)}, {x})[0]) == 0);
    x.set_grad({});

    const Tensor residual = x * 1;
    residual += ag::checkpoint(deep, residual);
  }
  CHECK(bytes_in_use(device) == before);
}

TEST_CASE("a checkpoint has second derivatives, several results and its caller's autocast", "[checkpoint]") {
  const auto both = [](const Tensor& a, const Tensor& b) { return std::pair{(a * b).exp(), gelu(a)}; };
  const auto joined = [&](In x) {
    const auto [first, second] = ag::checkpoint(both, x[0], x[1]);
    return first * second;
  };
  CHECK(ag::gradgradcheck(joined, {random_leaf({3}), random_leaf({})}));

  const Tensor w = ag::randn({4, 4}, {.requires_grad = true});
  const auto square = [](const Tensor& a) { return matmul(a, a).tanh().sum(); };
  Tensors losses;
  {
    const ag::AutocastGuard autocast{w.device()};
    losses = {square(w), ag::checkpoint(square, w)};
  }
  CHECK(equal(ag::grad({losses[0]}, {w})[0], ag::grad({losses[1]}, {w})[0]));
}

TEST_CASE("a checkpoint that cannot do the same again says so", "[checkpoint]") {
  const Tensor x = random_leaf({2});
  int runs = 0;
  CHECK_REFUSED(ag::checkpoint([&](const Tensor& a) { return runs++ == 0 ? a.sin() : a.exp(); }, x).sum().backward(),
                "checkpoint: the function must do the same when it runs again, but exp of shape [2] took the place of "
                "sin");

  const Tensor argument = x * 1;
  const Tensor captured = ag::ones({2});
  const auto product = [&](const Tensor& a) { return (a * captured).sum(); };
  const Tensor first = ag::checkpoint(product, argument);
  const Tensor second = ag::checkpoint(product, x);
  argument += 1;
  captured += 1;
  CHECK_REFUSED(first.backward(), "checkpoint: argument 0 has been changed in place");
  CHECK_REFUSED(second.backward(), "that mul saved for its gradient has since been changed in place");

  CHECK_REFUSED(ag::checkpoint([](const Tensor& a) { return a.view({3}); }, x), "view: shape [3]");
  CHECK_NOTHROW(x.sin().sum().backward());
}
