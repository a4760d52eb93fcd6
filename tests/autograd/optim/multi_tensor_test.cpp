// The optimizer's kernels on more tensors than a launch holds, of many sizes and alignments.
#include <autograd/functional/loss.hpp>
#include <autograd/optim/clip_grad.hpp>
#include <autograd/optim/sgd.hpp>
#include <cmath>

#include "ops/training/optimizer.hpp"
#include "training.hpp"

namespace {

/// Pieces of `all` with a gap after each: some empty, some of several blocks, and every third at an aligned address.
Weights pieces_of(const Tensor& all) {
  Weights pieces;
  for (std::int64_t i = 0, at = 0; i < 300; ++i) {
    const std::int64_t count = i % 10 == 0 ? 0 : i % 50 == 1 ? 17'000 + i : i * 517 % 130;
    if (i % 3 == 0) at = (at + 7) / 8 * 8;
    pieces.push_back(all.narrow(0, at, count).detach());
    at += count + 1;
  }
  return pieces;
}

constexpr std::int64_t total = 130'000;

/// The weights, with the gaps, and the norms, after two clipped steps of AMSGrad.
Weights train(const Tensor& start, const Tensor& slopes) {
  const Tensor all = start.clone();
  const Weights weights = pieces_of(all);
  const Weights gradients = pieces_of(slopes.clone());
  for (std::size_t i = 0; i < weights.size(); ++i) weights[i].requires_grad_().set_grad(gradients[i]);
  ag::optim::AdamW adam{weights, {.lr = 0.1, .betas = {0.9, 0.5}, .eps = 0.25, .amsgrad = true}};
  const Tensor before = adam.step({.max_grad_norm = 300});
  const Tensor greatest = ag::optim::clip_grad_norm_(weights, 2, {.norm_type = HUGE_VAL});
  ag::optim::clip_grad_value_(weights, 1);
  adam.step();
  return {all, before, greatest};
}

}  // namespace

DEVICE_TEST_CASE("many tensors are updated as one long one would be", "[optim]") {
  const auto [dtype, tolerance] = GENERATE(std::pair{ag::float64, 1e-13}, std::pair{ag::float32, 1e-6},
                                           std::pair{ag::float16, 0x1p-9}, std::pair{ag::bfloat16, 0x1p-6});
  INFO(to_string(dtype));
  const Tensor start = ag::randn({total}, {dtype, device});
  const Tensor slopes = ag::randn({total}, {dtype, device});
  const Weights results = train(start, slopes);

  const Tensor w = ag::cat(pieces_of(start)).cpu().to(ag::float64).requires_grad_();
  w.set_grad(ag::cat(pieces_of(slopes)).cpu().to(ag::float64));
  CHECK(error_between(results[1], w.grad().pow(2).sum().sqrt()) < std::min(tolerance, 1e-7));
  CHECK(results[2].item<double>() == w.grad().abs().max().item<double>());
  ag::optim::AdamW adam{{w}, {.lr = 0.1, .betas = {0.9, 0.5}, .eps = 0.25, .amsgrad = true}};
  adam.step({.max_grad_norm = 300});
  w.set_grad((w.grad() * (2 / (results[2].item<double>() + 1e-6))).clamp({-1, 1}));
  adam.step();
  CHECK(error_between(ag::cat(pieces_of(results[0])), w) < tolerance);

  for (const Tensor& all : {start, results[0]}) {
    for (const Tensor& piece : pieces_of(all)) piece.zero_();
  }
  CHECK(equal(start, results[0]));
}

DEVICE_TEST_CASE("the update takes half gradients and writes half copies", "[optim]") {
  const ag::DType half = GENERATE(ag::float16, ag::bfloat16);
  const bool skipped = GENERATE(false, true);
  const Tensor start = ag::randn({9001}, {.device = device});
  const Tensor weight = start.clone();
  const Tensor gradient = ag::randn({9001}, {half, device});
  const Tensor copy = start.to(half);
  ag::detail::Update op;
  op.factor = 2;
  op.skip = 3;
  op.slots = {{.weight = 4, .copy = 6}};
  ag::detail::apply_all(op, {ag::tensor({0.5, 0.0}, {ag::float64, device}), ag::zeros({1}, {ag::int64, device}),
                             ag::full({}, 0.25, {ag::float64, device}), ag::full({}, skipped, {.device = device}),
                             weight, gradient, copy});
  CHECK(equal(weight, skipped ? start : start - gradient.to(ag::float32) / 8));
  CHECK(equal(copy, weight.to(half)));
}

TEST_CASE("the loss, the norm and the update reach the last of more than 2^31 elements", "[huge][gpu]") {
  NEEDS_GPU();
  constexpr std::int64_t rows = (1 << 21) + 1;
  const Tensor logits = ag::zeros({rows, 1024}, {ag::bfloat16, ag::Device::cuda(), true});
  logits.detach()[-1][-1].fill_(-1000);
  const Tensor labels = ag::full({rows}, -100, {.device = logits.device()});
  labels[-1].fill_(1023);
  const Tensor loss = cross_entropy(logits, labels);
  loss.backward();
  CHECK(loss.item<double>() == Approx(1000 + std::log(1023)).margin(2));

  ag::optim::SGD sgd{{logits}, {.lr = 2000}};
  CHECK(sgd.step({.max_grad_norm = 0.25}).item<double>() == Approx(std::sqrt(1 + 1.0 / 1023)));
  CHECK(logits[-1][-1].item<double>() == -500);
  CHECK(logits[-2][-1].item<double>() == 0);
}
