// Seeded chains of random operations on operands of random shapes, strides and broadcasts.
#include <algorithm>
#include <numeric>
#include <random>

#include "helpers.hpp"

namespace {

using Tensors = std::vector<Tensor>;
using In = const Tensors&;

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  /// In [0, count), and the same with every standard library.
  std::int64_t below(std::int64_t count) { return static_cast<std::int64_t>(engine_() % count); }

  Shape permutation(std::int64_t count) {
    Shape order(count);
    std::iota(order.begin(), order.end(), 0);
    for (std::int64_t i = 1; i < count; ++i) std::swap(order[i], order[below(i + 1)]);
    return order;
  }

  Tensor indices(const Shape& shape, std::int64_t bound, ag::Device device) {
    Integers values(std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{}));
    std::ranges::generate(values, [&] { return below(bound); });
    return ag::tensor(values, {.device = device}).view(shape);
  }

 private:
  std::mt19937 engine_;
};

/// The same values in another order in memory, perhaps with gaps and an offset.
Tensor scrambled(const Tensor& x, Dice& dice) {
  const Shape order = dice.permutation(x.dim());
  Shape back(order.size());
  for (std::int64_t d = 0; d < x.dim(); ++d) back[order[d]] = d;
  const Tensor packed = x.permute(order).contiguous();
  if (x.dim() == 0 || dice.below(2) == 0) return packed.permute(back);
  const std::int64_t d = dice.below(x.dim());
  const std::int64_t step = 1 + dice.below(3);
  return packed.repeat_interleave(step, d).slice(d, dice.below(step), {}, step).permute(back);
}

/// Three float64 tensors: one of `shape`, and two that broadcast to it.
Tensors operands(const Shape& shape, Dice& dice) {
  Tensors result{ag::randn(shape, {ag::float64})};
  while (result.size() < 3) {
    Shape smaller{shape.begin() + dice.below(std::ssize(shape) + 1), shape.end()};
    for (std::int64_t& size : smaller) size = dice.below(3) == 0 ? 1 : size;
    result.push_back(ag::randn(smaller, {ag::float64}));
  }
  return result;
}

Tensor combine(const Tensor& a, const Tensor& b, Dice& dice) {
  switch (dice.below(8)) {
    case 0: return a + b;
    case 1: return a * b.cos();
    case 2: return a / (b.square() + 1);
    case 3: return where(b > 0, a, b.erf());
    case 4: return lerp(a, b, b.sigmoid());
    case 5: return gelu(a) - b.expand(a.shape());
    case 6: return a.clone().mul_(b.tanh());
    default: return silu(a - b);
  }
}

/// Something along one or two dimensions of `x`, which has at least one, as does the result.
Tensor rework(const Tensor& x, Dice& dice) {
  const std::int64_t d = dice.below(x.dim());
  const std::int64_t other = dice.below(x.dim());
  const std::int64_t size = x.size(d);
  const ag::Dims dims = d == other ? ag::Dims{d} : ag::Dims{d, other};
  switch (dice.below(15)) {
    case 0: return x.sum(dims, {.keepdim = true});
    case 1: return x - x.mean(dims, {.keepdim = true});
    case 2: return x.logsumexp(dims, {.keepdim = true});
    case 3: return x.var(dims, {0, true}) + x.amax(dims, {.keepdim = true});
    case 4: return x.cumsum(d);
    case 5: return x.permute(dice.permutation(x.dim()));
    case 6: return x.flatten(std::min(d, other), std::max(d, other));
    case 7: return x.slice(d, dice.below(size), {}, 2);
    case 8: return ag::cat({x.flip(dims), x.chunk(2, d).back()}, d);
    case 9: return x.roll(dice.below(7) - 3, d);
    case 10: return pad(x, {1, 2}, {dice.below(2) == 0 ? ag::PadMode::constant : ag::PadMode::replicate});
    case 11: return x.index_select(d, dice.indices({size + 1}, size, x.device()));
    case 12: return x.gather(d, dice.indices(x.shape(), size, x.device()));
    case 13: return x.scatter_add(d, dice.indices(x.shape(), size, x.device()), x.sin());
    default: return x.unsqueeze(other).sort({d}).values.squeeze(other);
  }
}

/// The function that `seed` stands for.
ag::CheckedFunction chain(unsigned seed) {
  return [seed](In x) {
    Dice dice{seed};
    const Tensor mixed = combine(combine(x[0], x[1], dice), x[2], dice);
    return rework(rework(mixed, dice), dice);
  };
}

/// The value and the gradients of a chain, with every tensor that goes in put through `prepare`.
Tensors evaluate(unsigned seed, Tensors inputs, const std::function<Tensor(const Tensor&)>& prepare) {
  for (Tensor& input : inputs) input = prepare(input).detach().requires_grad_();
  const Tensor y = chain(seed)(inputs);
  const Tensor incoming = ag::arange(y.numel(), {ag::float64}).sin().view(y.shape());
  Tensors results = ag::grad({y}, inputs, {.grad_outputs = {prepare(incoming)}});
  results.push_back(y);
  return results;
}

/// Calls `body` with a seed, its dice, and operands whose sizes are among `sizes` and hold at most `most` elements.
void for_each_seed(unsigned seeds, const Shape& sizes, std::int64_t most,
                   const std::function<void(unsigned, Dice&, In)>& body) {
  for (unsigned seed = 0; seed < seeds; ++seed) {
    Dice dice{~seed};
    ag::manual_seed(seed);
    Shape shape;
    for (std::int64_t count = 1, rank = 1 + dice.below(4); std::ssize(shape) < rank; count *= shape.back()) {
      shape.push_back(std::min(sizes[dice.below(std::ssize(sizes))], most / count));
    }
    CAPTURE(seed, shape);
    CHECK_NOTHROW(body(seed, dice, operands(shape, dice)));
  }
}

}  // namespace

TEST_CASE("first and second derivatives of random chains match finite differences", "[properties]") {
  for_each_seed(60, {1, 2, 3}, 8, [](unsigned seed, Dice& dice, Tensors inputs) {
    for (Tensor& input : inputs) input = scrambled(input, dice).detach().requires_grad_();
    CHECK(ag::gradcheck(chain(seed), inputs, {.atol = 1e-7, .rtol = 1e-6}));
    CHECK(ag::gradgradcheck(chain(seed), inputs, {.atol = 1e-7, .rtol = 1e-6}));
  });
}

DEVICE_TEST_CASE("random chains give the packed CPU's results from any strides", "[properties]") {
  for_each_seed(150, {1, 2, 3, 8, 16, 33, 64, 200}, 20'000, [&](unsigned seed, Dice& dice, In inputs) {
    const Tensors expected = evaluate(seed, inputs, [](const Tensor& x) { return x; });
    const Tensors actual = evaluate(seed, inputs, [&](const Tensor& x) { return scrambled(x.to(device), dice); });
    for (std::size_t i = 0; i < actual.size(); ++i) {
      // As in the sum of what has had its mean taken away.
      const bool cancels = expected[i].abs().amax().item<double>() < 1e-10;
      CHECK(error_between(actual[i], expected[i], cancels ? 1 : 0) < 1e-10);
    }
  });
}

// Small whole numbers make every result exact, whatever the type and the order of the additions.
DEVICE_TEST_CASE("each kernel is exact on whole numbers of any type, shape and strides", "[properties]") {
  constexpr std::array types{ag::float32, ag::bfloat16, ag::float16, ag::float32, ag::bfloat16, ag::int32};
  for_each_seed(120, {1, 3, 8, 24, 64, 100, 1024, 5000}, 60'000, [&](unsigned seed, Dice& dice, In inputs) {
    const ag::DType dtype = types[seed % types.size()];
    const std::int64_t d = dice.below(inputs[0].dim());
    CAPTURE(to_string(dtype), d);
    const auto results_of = [&](const std::function<Tensor(const Tensor&)>& prepare) {
      const auto whole = [&](const Tensor& x) { return prepare((x * 2).round()); };
      const Tensor a = whole(inputs[0]);
      const Tensor b = whole(inputs[1]);
      const Tensor c = whole(inputs[2]);
      return Tensors{a.abs(),   a * b,       where(a > b, c, a), a.sum(d),    a.sum(),
                     a.amin(d), a.argmax(d), a.argmin(),         a.cumsum(d), a.argsort({d})};
    };
    const Tensors expected = results_of([](const Tensor& x) { return x; });
    const Tensors actual = results_of([&](const Tensor& x) { return scrambled(x.to(device, dtype), dice); });
    for (std::size_t i = 0; i < actual.size(); ++i) {
      CAPTURE(i);
      CHECK(equal(actual[i].cpu(), expected[i].to(actual[i].dtype())));
    }
  });
}
