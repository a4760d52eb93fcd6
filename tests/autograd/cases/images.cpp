#include "cases.hpp"

namespace {

Tensor evaluate_batch_norm(In x) {
  const ag::TensorOptions options{x[0].dtype(), x[0].device()};
  return ag::batch_norm(x[0], ag::tensor({0.5, -1.0, 0.0}, options), ag::tensor({0.25, 2.0, 1.0}, options),
                        {x[1], x[2]});
}

const Cases registered{{
    {"conv2d", [](In x) { return conv2d(x[0], x[1], {.bias = x[2], .padding = 1}); }},
    {"conv2d strided",
     [](In x) { return conv2d(x[0], x[1], {.stride = {2, 1}, .padding = {0, 2}, .dilation = {1, 2}, .groups = 2}); }},
    {"conv2d unbatched", [](In x) { return conv2d(x[0], x[1]); }},
    {"batch_norm", [](In x) { return batch_norm(x[0], {}, {}, {x[1], x[2], true}); }},
    {"batch_norm rows", [](In x) { return batch_norm(x[0], {}, {}, {.training = true, .eps = 0.1}); }},
    {"batch_norm eval", evaluate_batch_norm},
    {"max_pool2d", [](In x) { return max_pool2d(x[0], 2); }},
    {"max_pool2d overlapping",
     [](In x) { return max_pool2d(x[0], {3, 2}, {.stride = 2, .padding = 1, .dilation = {1, 2}, .ceil_mode = true}); }},
    {"global pool", [](In x) { return adaptive_avg_pool2d(x[0], 1); }},
    {"adaptive pool", [](In x) { return adaptive_avg_pool2d(x[0], {3, 2}); }},
}};

}  // namespace
