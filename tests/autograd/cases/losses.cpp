#include "cases.hpp"

namespace {

Tensor labels(const Tensor& like) { return ag::tensor({2, 0, 1, 4}, {.device = like.device()}); }

const Cases registered{{
    {"cross_entropy", [](In x) { return cross_entropy(x[0], labels(x[0])); }},
    {"cross_entropy smooth",
     [](In x) { return cross_entropy(x[0], labels(x[0]), {.ignore_index = 1, .label_smoothing = 0.2}); }},
    {"cross_entropy sum",
     [](In x) { return cross_entropy(x[0], labels(x[0]).select(0, 0), {.reduction = ag::Reduction::sum}); }},
    {"cross_entropy pixels",
     [](In x) { return cross_entropy(x[0], labels(x[0]).view({2, 2}), {.reduction = ag::Reduction::none}); }},
}};

}  // namespace
