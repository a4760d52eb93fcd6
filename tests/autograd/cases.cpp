#include "cases.hpp"

#include <autograd/autograd.hpp>

namespace {

namespace ag = autograd;
using ag::Tensor;
using In = const std::vector<Tensor>&;

Tensor labels(const Tensor& like) { return ag::tensor({2, 0, 1, 4}, {.device = like.device()}); }

Tensor evaluate_batch_norm(In x) {
  const ag::TensorOptions options{x[0].dtype(), x[0].device()};
  return ag::batch_norm(x[0], ag::tensor({0.5, -1.0, 0.0}, options), ag::tensor({0.25, 2.0, 1.0}, options),
                        {x[1], x[2]});
}

}  // namespace

const std::vector<Case>& cases() {
  static const std::vector<Case> all{
      {"arithmetic", [](In x) { return (x[0] + x[1]) * x[2] - x[0] / (x[1] * x[1] + 1); }},
      {"numbers", [](In x) { return (2 - x[0]) * 3 + 1 / (x[0] * x[0] + 2) - (-x[0]) / 4; }},
      {"exp log sqrt", [](In x) { return x[0].exp() + (x[0].abs() + 1).log() * (x[0] * x[0] + 1).sqrt(); }},
      {"waves", [](In x) { return x[0].sin() + 2 * x[0].cos() + 3 * x[0].tanh() + 4 * x[0].sigmoid() + sign(x[0]); }},
      {"pow", [](In x) { return (x[0].abs() + 1).pow(x[1]) + x[0].pow(2) + x[0].pow(0) + ag::pow(2, x[1]); }},
      {"relu", [](In x) { return x[0].relu(); }},
      {"extremes", [](In x) { return maximum(x[0], x[1]) + 2 * minimum(x[0], x[1]); }},
      {"clamp", [](In x) { return x[0].clamp({-0.5, 0.7}) + x[0].clamp({.min = 0.1}) + x[0].clamp({.max = -0.2}); }},
      {"where", [](In x) { return where(x[0] > 0, x[0], x[1]) + where(x[1] <= 0, 2, x[0]); }},
      {"in place", [](In x) { return (x[0] * 1).mul_(x[1]).add_(x[0]).div_(x[1] * x[1] + 1).sub_(2); }},
      {"copy_", [](In x) { return (x[0] * 1).copy_(x[1]) + (x[0] * 1).fill_(3) + x[0]; }},

      {"reshape", [](In x) { return x[0].permute({2, 0, 1}).reshape({4, -1}).unsqueeze(1); }},
      {"expand", [](In x) { return x[0].expand({2, 3, -1}) * 1; }},
      {"narrow", [](In x) { return x[0].narrow(1, 1, 2).select(2, -1).t(); }},
      {"cat", [](In x) { return ag::cat({x[0], x[1], x[0]}, -2); }},
      {"stack split", [](In x) { return ag::stack(x[0].split(2, 1), 1); }},
      {"flip", [](In x) { return x[0].flip({0, 2}); }},
      {"index_select",
       [](In x) { return x[0].index_select(1, ag::tensor({2, 0, 2, 1, 2}, {.device = x[0].device()})); }},
      {"sum", [](In x) { return x[0].sum({0, 2}) + x[0].sum(); }},
      {"mean", [](In x) { return x[0].mean(-2, {.keepdim = true}) + x[0].mean(); }},
      {"amax amin", [](In x) { return x[0].amax({1, 2}) + 2 * x[0].amin(2).sum(1) + x[0].max(); }},
      {"matmul", [](In x) { return matmul(x[0], x[1]); }},
      {"matmul batched", [](In x) { return matmul(x[0], x[1]); }},
      {"matmul vectors", [](In x) { return x[0].matmul(x[1]).matmul(x[2]) + x[2].matmul(x[2]); }},
      {"linear", [](In x) { return linear(x[0], x[1], x[2]); }},

      {"conv2d", [](In x) { return conv2d(x[0], x[1], {.bias = x[2], .padding = 1}); }},
      {"conv2d strided",
       [](In x) { return conv2d(x[0], x[1], {.stride = {2, 1}, .padding = {0, 2}, .dilation = {1, 2}, .groups = 2}); }},
      {"conv2d unbatched", [](In x) { return conv2d(x[0], x[1]); }},
      {"batch_norm", [](In x) { return batch_norm(x[0], {}, {}, {x[1], x[2], true}); }},
      {"batch_norm rows", [](In x) { return batch_norm(x[0], {}, {}, {.training = true, .eps = 0.1}); }},
      {"batch_norm eval", evaluate_batch_norm},
      {"max_pool2d", [](In x) { return max_pool2d(x[0], 2); }},
      {"max_pool2d overlapping",
       [](In x) {
         return max_pool2d(x[0], {3, 2}, {.stride = 2, .padding = 1, .dilation = {1, 2}, .ceil_mode = true});
       }},
      {"global pool", [](In x) { return adaptive_avg_pool2d(x[0], 1); }},
      {"adaptive pool", [](In x) { return adaptive_avg_pool2d(x[0], {3, 2}); }},
      {"cross_entropy", [](In x) { return cross_entropy(x[0], labels(x[0])); }},
      {"cross_entropy smooth",
       [](In x) { return cross_entropy(x[0], labels(x[0]), {.ignore_index = 1, .label_smoothing = 0.2}); }},
      {"cross_entropy sum",
       [](In x) { return cross_entropy(x[0], labels(x[0]).select(0, 0), {.reduction = ag::Reduction::sum}); }},
      {"cross_entropy pixels",
       [](In x) { return cross_entropy(x[0], labels(x[0]).view({2, 2}), {.reduction = ag::Reduction::none}); }},
  };
  return all;
}
