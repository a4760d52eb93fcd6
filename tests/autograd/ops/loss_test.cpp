// What the cases in cases/losses.cpp cannot show: sizes, extremes and refusals.
#include <autograd/creation.hpp>
#include <autograd/functional/loss.hpp>
#include <autograd/math.hpp>
#include <autograd/modes.hpp>
#include <autograd/nn/loss.hpp>
#include <cmath>

#include "helpers.hpp"

using ag::Reduction;

DEVICE_TEST_CASE("cross-entropy is right for rows of every length and alignment", "[loss]") {
  const auto [dtype, tolerance] = GENERATE(std::pair{ag::float64, 1e-13}, std::pair{ag::float32, 2e-6},
                                           std::pair{ag::float16, 0x1p-10}, std::pair{ag::bfloat16, 0x1p-7});
  // A thread, part of a warp, a warp and a block to a row.
  for (const auto& [rows, classes] : {std::pair{301, 1}, {301, 3}, {301, 10}, {70, 67}, {19, 1000}, {5, 9001}}) {
    INFO(to_string(dtype) << ", " << classes << " classes");
    const Tensor logits = (ag::randn({rows, classes}, {dtype, device}) * 3 + 20).requires_grad_();
    const Tensor labels = ag::randint(classes, {rows});
    labels.select(0, 1).fill_(-100);
    const Tensor incoming = ag::rand({rows});
    const ag::AutocastGuard autocast{device};
    const Tensor loss =
        cross_entropy(logits, labels.to(device), {.reduction = Reduction::none, .label_smoothing = 0.25});
    loss.backward(incoming.to(device));

    const Tensor exact = logits.detach().cpu().to(ag::float64).requires_grad_();
    const Tensor chosen = exact.gather(1, labels.clamp({.min = 0}).unsqueeze(1)).squeeze(1);
    const Tensor expected = (exact.logsumexp(1) - 0.75 * chosen - 0.25 * exact.mean(1)) * (labels >= 0);
    expected.backward(incoming);
    CHECK(loss.dtype() == promote_types(dtype, ag::float32));
    const double cancelled = classes == 1 ? 1 : 0;
    CHECK(error_between(loss, expected, cancelled) < std::min(tolerance, 2e-6));
    CHECK(error_between(logits.grad(), exact.grad(), cancelled) < tolerance);
  }
}

DEVICE_TEST_CASE("masked classes, NaN and ignored rows stay in their own rows", "[loss]") {
  const Tensor logits = ag::zeros({4, 9000}, {ag::bfloat16, device});
  logits.select(0, 0).narrow(0, 0, 8998).fill_(-HUGE_VAL);
  logits.select(0, 1).select(0, 5000).fill_(NAN);
  logits.select(0, 2).fill_(NAN);
  logits.select(0, 3).fill_(-HUGE_VAL);
  logits.requires_grad_();
  const Tensor loss =
      cross_entropy(logits, ag::tensor({8999, 0, -100, 0}, {.device = device}), {.reduction = Reduction::none});
  loss.sum().backward();
  const Reals losses = reals(loss);
  CHECK(losses[0] == Approx(std::log(2)).epsilon(0.01));
  CHECK((std::isnan(losses[1]) && losses[2] == 0 && std::isnan(losses[3])));
  CHECK(reals(logits.grad().select(0, 0).narrow(0, 8997, 3)) == Reals{0, 0.5, -0.5});
  CHECK((logits.grad().select(0, 2) == 0).all().item<bool>());
}

DEVICE_TEST_CASE("with every label ignored, or no rows, each loss over classes is NaN with a zero gradient", "[loss]") {
  const Tensor weight = ag::ones({2}, {.device = device});
  for (const std::int64_t rows : {0, 3}) {
    const Tensor x = ag::ones({rows, 2}, {.device = device, .requires_grad = true});
    const Tensor ignored = ag::full({rows}, -100, {.device = device});
    for (const Tensor& loss : {nll_loss(x, ignored, {weight}), cross_entropy(x, ignored, {weight}),
                               cross_entropy(x, ignored, {.weight = weight, .label_smoothing = 0.1})}) {
      loss.backward();
      CHECK(std::isnan(loss.item<float>()));
      CHECK(reals(x.grad()) == Reals(2 * rows, 0));
    }
  }
}

DEVICE_TEST_CASE("binary and KL losses have PyTorch's values at the ends of their ranges", "[loss]") {
  const auto values = [&](std::initializer_list<double> list) { return ag::tensor(list, {ag::float64, device}); };
  const Tensor chances = values({0, 1, 0, 1}).requires_grad_();
  const Tensor clamped = binary_cross_entropy(chances, values({0, 1, 1, 0}), {.reduction = Reduction::none});
  clamped.sum().backward();
  CHECK(reals(clamped) == Reals{0, 0, 100, 100});
  CHECK(reals(chances.grad()) == Reals{0, 0, -1e12, 1e12});

  const Tensor logits = values({1e4, -1e4, 1e4, 0}).requires_grad_();
  const Tensor exact = binary_cross_entropy_with_logits(logits, values({1, 1, 0, 1}), {.reduction = Reduction::none});
  exact.sum().backward();
  CHECK(error_between(exact, values({0, 1e4, 1e4, std::log(2)})) < 1e-15);
  CHECK(reals(logits.grad()) == Reals{0, -1, 1, -0.5});

  CHECK(reals(kl_div(values({-3, -2}), values({0, 1}), {Reduction::none})) == Reals{0, 2});
}

DEVICE_TEST_CASE("a loss of half types neither overflows nor is rounded under autocast", "[loss]") {
  const Tensor x = ag::tensor({300.0, 0.0, 0.0}, {ag::float16, device});
  CHECK(mse_loss(x, zeros_like(x)).item<double>() == 30000);
  const ag::AutocastGuard autocast{device};
  CHECK(mse_loss(x, zeros_like(x), {Reduction::sum}).item<double>() == 90000);
}

DEVICE_TEST_CASE("CTC counts the alignments of a target longer than a block", "[loss]") {
  // With equal chances, the S labels with no two alike together have C(T + S, 2S) alignments.
  constexpr std::int64_t frames = 200;
  constexpr std::int64_t length = 150;
  constexpr std::int64_t classes = 300;
  Integers targets;
  for (std::int64_t i = 0; i < length; ++i) targets.push_back(1 + (i * i % 140) + (i % 2 * 150));
  const Tensor log_probs = ag::full({frames, classes}, -std::log(classes), {ag::float64, device, true});
  const Tensor loss = ctc_loss(log_probs, ag::tensor(targets), ag::full({}, frames), ag::full({}, length),
                               {.reduction = Reduction::sum});
  loss.backward();
  const double alignments =
      std::lgamma(frames + length + 1) - std::lgamma(2 * length + 1) - std::lgamma(frames - length + 1);
  CHECK(loss.item<double>() == Approx(frames * std::log(classes) - alignments).epsilon(1e-12));
  CHECK(log_probs.grad().sum(1).abs().max().item<double>() < 1e-10);
  CHECK(log_probs.grad().select(0, 0).select(0, targets[0]).item<double>() ==
        Approx(1.0 / classes - 2.0 * length / (frames + length)));
}

DEVICE_TEST_CASE("CTC gives infinity for a target that does not fit, and names a bad label or length", "[loss]") {
  const Tensor log_probs = ag::full({2, 2, 4}, -std::log(4), {ag::float64, device, true});
  const auto loss = [&](const Integers& targets, const Integers& input_lengths, const Integers& target_lengths) {
    return ctc_loss(log_probs, ag::tensor(targets), ag::tensor(input_lengths).to(ag::int32), ag::tensor(target_lengths),
                    {.reduction = Reduction::none});
  };
  CHECK(reals(loss({1, 2, 3, 1, 1}, {2, 2}, {3, 2})) == Reals{HUGE_VAL, HUGE_VAL});
  CHECK(reals(loss({1}, {0, 0}, {0, 1})) == Reals{0, HUGE_VAL});
  loss({1, 1, 2}, {2, 1}, {2, 1}).sum().backward();
  CHECK(std::isnan(reals(log_probs.grad())[0]));
  CHECK(error_between(log_probs.grad().select(1, 1), ag::tensor({1, 1, -3, 1, 0, 0, 0, 0}).view({2, 4}) / 4) < 1e-15);

  CHECK_REFUSED(reals(loss({1, 4}, {2, 2}, {1, 1})), "ctc_loss: label 4 is out of range [0, 4)");
  CHECK_REFUSED(reals(loss({1, 1}, {2, 3}, {1, 1})), "ctc_loss: input length 3 is out of range [0, 2]");
  CHECK_REFUSED(reals(loss({1, 1}, {2, 2}, {1, 2})), "ctc_loss: target length 2 is out of range [0, 1]");
  CHECK_REFUSED(reals(nll_loss(log_probs.select(0, 0), ag::tensor({0, 7}, {.device = device}))),
                "nll_loss: label 7 is out of range [0, 4)");
}

DEVICE_TEST_CASE("a loss as a module takes its weights along when it moves", "[loss]") {
  nn::BCEWithLogitsLoss criterion{{.reduction = Reduction::sum, .pos_weight = ag::tensor({1.0, 3.0})}};
  criterion.to(device);
  const Tensor zeros = ag::zeros({2}, {.device = device});
  CHECK(criterion(zeros, zeros + 1).item<double>() == Approx(4 * std::log(2)));
  CHECK((criterion.state_dict().size() == 1 && criterion.state_dict().contains("pos_weight")));
  CHECK(nn::MSELoss{}(zeros, zeros + 3).item<double>() == 9);
  CHECK(nn::CrossEntropyLoss{{.weight = zeros}}.state_dict().contains("weight"));
}

TEST_CASE("losses name the argument that does not fit", "[loss]") {
  const Tensor x = ag::zeros({2, 3});
  const Tensor labels = ag::tensor({0, 1});
  CHECK_REFUSED(cross_entropy(x, labels, {ag::ones({2})}), "expected a weight for each of 3 classes on cpu, got [2]");
  CHECK_REFUSED(cross_entropy(x, x, {.ignore_index = 1}), "ignore_index is for labels");
  CHECK_REFUSED(nll_loss(x, x), "nll_loss: expected int64 labels of shape [2] for logits [2, 3], got float32 [2, 3]");
  CHECK_REFUSED(mse_loss(x, x.t()), "mse_loss: expected a target of the input's shape [2, 3] on cpu, got [3, 2]");
  CHECK_REFUSED(l1_loss(labels, labels), "l1_loss: expected a floating-point input, got int64");
  CHECK_REFUSED(l1_loss(x, x, {Reduction::batchmean}), "got batchmean");
  CHECK_REFUSED(huber_loss(x, x, {.delta = 0}), "huber_loss: expected a positive delta, got 0");
  CHECK_REFUSED(binary_cross_entropy_with_logits(x, x, {.pos_weight = ag::ones({4, 2, 3})}),
                "expected a pos_weight on cpu that broadcasts to [2, 3], got [4, 2, 3]");
  CHECK_REFUSED(ctc_loss(x, labels, labels, labels), "expected input_lengths for each of 1 samples, got [2]");
  CHECK_REFUSED(ctc_loss(x, labels, labels, labels, {.blank = 3}), "expected a blank in [0, 3), got 3");
}
