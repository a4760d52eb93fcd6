// Fusion must not keep alive what the eager steps would free.
#include "compile/rewrites.hpp"

namespace {

constexpr int layers = 24;
constexpr std::int64_t width = 64;

/// In tensors of the input's size, how much more memory the rewritten steps need than the recorded ones.
double extra_tensors(const std::function<Tensor(const Tensor&)>& function) {
  constexpr double mebibytes = 2;
  const Tensor x = ag::randn({1 << 13, width});
  std::vector<double> arenas;
  Tensors results;
  for (const bool rewrites : {false, true}) {
    auto step = ag::compile(function, {.rewrite = rewrites});
    results.push_back(step(x));
    arenas.push_back(arena_mebibytes(step.trace()));
  }
  CHECK(error_between(results[1], results[0]) < 1e-4);
  return (arenas[1] - arenas[0]) / mebibytes;
}

}  // namespace

TEST_CASE("what is gathered from many layers does not keep them all alive", "[fusion]") {
  const Tensor weight = ag::eye(width) + (ag::randn({width, width}) / width);
  const auto extra_for = [&](Tensor (*take)(const Tensor&), bool stacks) {
    return extra_tensors([&](Tensor h) {
      Tensors parts;
      for (int layer = 0; layer < layers; ++layer) {
        h = matmul(h, weight);
        parts.push_back(stacks || parts.empty() ? take(h) : std::exchange(parts.back(), {}) + take(h));
      }
      return stacks ? ag::stack(parts) : parts.back();
    });
  };
  for (const bool stacks : {false, true}) {
    CAPTURE(stacks);
    CHECK(extra_for([](const Tensor& h) { return h.square().mean(); }, stacks) < 7);
    CHECK(extra_for([](const Tensor& h) { return h[5].sin(); }, stacks) < 1);
    CHECK(extra_for([](const Tensor& h) { return h.narrow(0, 0, 4).clone(); }, stacks) < 1);
  }
  CHECK(extra_for([](const Tensor& h) { return h * 0.1; }, false) < 8);
}

TEST_CASE("a checkpoint's second run stays in the backward pass", "[fusion]") {
  const Tensor weight = (ag::randn({width, width}) / 16).requires_grad_();
  const auto block = [&](const Tensor& h) { return h + matmul(gelu(matmul(layer_norm(h, width), weight)), weight); };
  const double extra = extra_tensors([&](Tensor h) {
    for (int layer = 0; layer < layers; ++layer) h = ag::checkpoint(block, h);
    return ag::grad({h.square().mean()}, {weight})[0];
  });
  CHECK(extra < 2);
}
