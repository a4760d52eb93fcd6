#include "cases.hpp"

namespace {

const Cases registered{{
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
    {"index_select", [](In x) { return x[0].index_select(1, ag::tensor({2, 0, 2, 1, 2}, {.device = x[0].device()})); }},
    {"sum", [](In x) { return x[0].sum({0, 2}) + x[0].sum(); }},
    {"mean", [](In x) { return x[0].mean(-2, {.keepdim = true}) + x[0].mean(); }},
    {"amax amin", [](In x) { return x[0].amax({1, 2}) + 2 * x[0].amin(2).sum(1) + x[0].max(); }},
    {"matmul", [](In x) { return matmul(x[0], x[1]); }},
    {"matmul batched", [](In x) { return matmul(x[0], x[1]); }},
    {"matmul vectors", [](In x) { return x[0].matmul(x[1]).matmul(x[2]) + x[2].matmul(x[2]); }},
    {"linear", [](In x) { return linear(x[0], x[1], x[2]); }},
}};

}  // namespace
