#include "cases.hpp"

namespace {

using enum ag::Reduction;

Tensor integers(const Tensor& like, std::initializer_list<int> values) {
  return ag::tensor(values, {.device = like.device()});
}
Tensor labels(const Tensor& like) { return integers(like, {2, 0, 1, 4}); }
Tensor weights(const Tensor& like) { return ag::tensor({0.5, 2.0, 1.0, 0.25, 3.0}, {like.dtype(), like.device()}); }
Tensor chances(const Tensor& x) { return x * 0.125 + 0.5; }

/// In float32 at least, as under autocast.
Tensor ctc(const Tensor& logits, const Tensor& targets, std::initializer_list<int> input_lengths,
           std::initializer_list<int> target_lengths, ag::CtcLossOptions options) {
  const Tensor log_probs = logits.to(promote_types(logits.dtype(), ag::float32)).log_softmax(-1);
  return ctc_loss(log_probs, targets, integers(logits, input_lengths), integers(logits, target_lengths), options)
      .to(logits.dtype());
}

constexpr const char* as_in_pytorch = "PyTorch has none either";

const Cases registered{{
    {"cross_entropy", [](In x) { return cross_entropy(x[0], labels(x[0])); }},
    {"cross_entropy smooth",
     [](In x) { return cross_entropy(x[0], labels(x[0]), {.ignore_index = 1, .label_smoothing = 0.2}); }},
    {"cross_entropy sum", [](In x) { return cross_entropy(x[0], labels(x[0]).select(0, 0), {.reduction = sum}); }},
    {"cross_entropy pixels", [](In x) { return cross_entropy(x[0], labels(x[0]).view({2, 2}), {.reduction = none}); }},
    {"cross_entropy weighted", [](In x) { return cross_entropy(x[0], labels(x[0]), {weights(x[0]), 0}); }},
    {"cross_entropy weighted smooth",
     [](In x) { return cross_entropy(x[0], labels(x[0]).view({2, 2}), {weights(x[0]), 1, mean, 0.2}); }},
    {"cross_entropy probabilities", [](In x) { return cross_entropy(x[0], chances(x[1])); }},
    {"cross_entropy probabilities weighted",
     [](In x) { return cross_entropy(x[0], chances(x[1]), {weights(x[0]), -100, none, 0.2}); }},
    {"nll_loss", [](In x) { return nll_loss(x[0], labels(x[0]), {weights(x[0]), 1}); }},
    {"nll_loss pixels", [](In x) { return nll_loss(x[0], labels(x[0]).view({2, 2}), {.reduction = none}); }},
    {"mse_loss", [](In x) { return mse_loss(x[0], x[1]); }},
    {"l1_loss", [](In x) { return l1_loss(x[0], x[1], {sum}); }},
    {"huber_loss", [](In x) { return huber_loss(x[0], x[1], {none, 0.75}); }},
    {"smooth_l1_loss", [](In x) { return smooth_l1_loss(x[0], x[1], {.beta = 1.5}); }},
    {"smooth_l1_loss sharp", [](In x) { return smooth_l1_loss(x[0], x[1], {.beta = 0}); }},
    {"binary_cross_entropy", [](In x) { return binary_cross_entropy(chances(x[0]), chances(x[1]), {weights(x[0])}); }},
    {"binary_cross_entropy_with_logits", [](In x) { return binary_cross_entropy_with_logits(x[0], chances(x[1])); }},
    {"binary_cross_entropy_with_logits weighted",
     [](In x) {
       return binary_cross_entropy_with_logits(x[0], chances(x[1]), {weights(x[0]).flip(0), none, weights(x[0])});
     }},
    {"kl_div", [](In x) { return kl_div(x[0], chances(x[1]), {batchmean}); }},
    {"kl_div log_target", [](In x) { return kl_div(x[0], x[1], {.log_target = true}); }},
    {"ctc_loss",
     [](In x) { return ctc(x[0], integers(x[0], {1, 1, 3, 2, 3, 0, 0, 0, 0}).view({3, 3}), {6, 4, 3}, {3, 2, 0}, {}); },
     as_in_pytorch},
    {"ctc_loss end to end",
     [](In x) { return ctc(x[0], integers(x[0], {0, 1, 0, 3, 3, 1}), {5, 2, 6}, {3, 2, 1}, {2, none, true}); },
     as_in_pytorch},
    {"ctc_loss unbatched", [](In x) { return ctc(x[0], integers(x[0], {2, 1}), {4}, {2}, {.reduction = none}); },
     as_in_pytorch},
}};

}  // namespace
