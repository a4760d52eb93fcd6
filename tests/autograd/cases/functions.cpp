#include <cmath>

#include "cases.hpp"

namespace {

/// Indices that repeat along a row, but not down a column.
Tensor grid(const Tensor& like) { return ag::tensor({2, 0, 2, 1, 1, 1, 0, 2}, {.device = like.device()}).view({2, 4}); }

Tensor fill_rows(In x) {
  const Tensor rows = zeros_like(x[0]);
  for (int i = 0; i < 3; ++i) rows[i].copy_((i == 0 ? x[1] : rows[i - 1].clone()) * x[0][i]);
  return rows;
}

Tensor change_through_views(In x) {
  const Tensor base = x[0] * 1;
  const Tensor earlier = base.t().slice(0, 1, {}, 2);
  base.narrow(0, 1, 2).mul_(x[1]);
  base.select(1, 3).index_add_(0, grid(base)[0], x[1]);
  return base + earlier.square().sum();
}

const Cases registered{{
    {"rounding", [](In x) { return x[0] * (x[0].floor() + 2 * x[0].ceil() + 3 * (x[0] * 4).round()); }},
    {"reciprocals", [](In x) { return (x[0].square() + 1).reciprocal() + (x[0].square() + 0.5).rsqrt(); }},
    {"expm1 log1p erf", [](In x) { return x[0].expm1() + x[0].abs().log1p() + 2 * x[0].erf(); }},
    {"cube", [](In x) { return x[0].pow(3) + (x[0].abs() + 1).pow(-0.5); }},
    {"remainder", [](In x) { return remainder(x[0] * 4, x[1] * 2); }},
    {"floor_divide", [](In x) { return x[0] * floor_divide(x[0].detach(), -0.75); }},
    {"lerp", [](In x) { return lerp(x[0], x[1], x[2]) + x[0].lerp(x[1], 0.25); }},
    {"masked_fill", [](In x) { return x[0].masked_fill(x[0][0] > 0, 2) + x[0].masked_fill(x[0] < 0, x[1]); }},
    {"more in place", [](In x) { return (x[0] * 1).lerp_(x[1], 0.25).relu_().pow_(2).masked_fill_(x[1] > 0, 3); }},
    {"rows written in turn", fill_rows},
    {"changes through views", change_through_views},
    {"clamp_", [](In x) { return (x[0] * 2).clamp_({-1, 1}); }},

    {"leaky_relu", [](In x) { return leaky_relu(x[0]) + leaky_relu(x[0], -0.5); }},
    {"elu", [](In x) { return elu(x[0], 1.5); }},
    {"gelu", [](In x) { return gelu(x[0] * 2); }},
    {"gelu by tanh", [](In x) { return gelu(x[0] * 2, {ag::Approximate::tanh}); }},
    {"silu", [](In x) { return silu(x[0] * 2); }},
    {"softplus", [](In x) { return softplus(x[0]) + softplus(x[0], {.beta = 2, .threshold = 1}); }},
    {"logsigmoid", [](In x) { return logsigmoid(x[0] * 4); }},
    {"relu6 hardtanh", [](In x) { return relu6(x[0] * 6) + hardtanh(x[0], -0.25, 0.5); }},
    {"hardsigmoid hardswish", [](In x) { return hardsigmoid(x[0] * 4) + hardswish(x[0] * 4); }},
    {"mish", [](In x) { return mish(x[0] * 2); }},

    {"var", [](In x) { return x[0].var({0, 2}) + x[0].var({}, {.correction = 0}); }},
    {"std", [](In x) { return x[0].std(1, {.keepdim = true}); }},
    {"norm", [](In x) { return x[0].norm() + x[0].norm({1, 0}) + x[0].norm({3, 1, true}); }},
    {"largest norm", [](In x) { return x[0].norm({INFINITY, -1}); }},
    {"normalize", [](In x) { return normalize(x[0]) + normalize(x[0], {.p = 1, .dim = 0, .eps = 2}); }},
    {"cosine_similarity", [](In x) { return cosine_similarity(x[0], x[1], {.dim = -1}); }},
    {"logsumexp", [](In x) { return x[0].logsumexp({0, 2}) + x[0].logsumexp(1, {.keepdim = true}).sum(); }},
    {"max min", [](In x) { return x[0].max(1).values * x[0].min(-1, {.keepdim = true}).values; }},
    {"cumsum", [](In x) { return x[0].cumsum(1) * x[0].cumsum(-1); }},
    {"sort", [](In x) { return x[0].sort().values + 2 * x[0].sort({0, true}).values; }},
    {"topk", [](In x) { return x[0].topk(2).values * x[0].topk(1, {0, false}).values.narrow(1, 0, 2); }},

    {"slice", [](In x) { return x[0].slice(1, 1, {}, 2).slice(0, -2, 9); }},
    {"split sizes", [](In x) { return x[0].split({1, 2, 2}, -1)[1] * x[0].chunk(3, 1)[2]; }},
    {"unbind", [](In x) { return x[0].unbind(1)[2].exp(); }},
    {"unflatten movedim", [](In x) { return x[0].unflatten(1, {-1, 2}).movedim(0, 2).squeeze(); }},
    {"repeat", [](In x) { return x[0].repeat({2, 1, 3}); }},
    {"repeat_interleave", [](In x) { return x[0].repeat_interleave(2, 1); }},
    {"roll", [](In x) { return x[0].roll(1, 0).roll(-6, 1); }},
    {"triangles", [](In x) { return x[0].tril() + 2 * x[0].triu(1) + 4 * x[0].tril(-1); }},
    {"pad constant", [](In x) { return pad(x[0], {1, 2, -1, 1}, {.value = 0.5}); }},
    {"pad reflect", [](In x) { return pad(x[0], {2, 3, 1, -1}, {ag::PadMode::reflect}); }},
    {"pad replicate", [](In x) { return pad(x[0], {4, 1, 0, 2}, {ag::PadMode::replicate}); }},
    {"pad circular", [](In x) { return pad(x[0], {3, 1, 1, 0}, {ag::PadMode::circular}); }},

    {"gather", [](In x) { return x[0].gather(1, grid(x[0])).square(); }},
    {"gather from a part", [](In x) { return x[0].gather(0, grid(x[0])); }},
    {"scatter_add", [](In x) { return x[0].scatter_add(1, grid(x[0]), x[1]).square(); }},
    {"scatter_add to a part", [](In x) { return x[0].scatter_add(0, grid(x[0]), x[1]); }},
    {"scatter", [](In x) { return x[0].scatter(0, grid(x[0]), x[1]) * x[0].scatter(1, grid(x[0]), 2); }},
    {"index_add", [](In x) { return x[0].index_add(1, grid(x[0])[0], x[1]); }},
    {"index_copy_", [](In x) { return (x[0] * 2).index_copy_(0, grid(x[0]).select(1, 0), x[1]); }},
}};

}  // namespace
