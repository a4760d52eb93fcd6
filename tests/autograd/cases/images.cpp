#include "cases.hpp"

namespace {

Tensor evaluate_batch_norm(In x) {
  const ag::TensorOptions options{x[0].dtype(), x[0].device()};
  return ag::batch_norm(x[0], ag::tensor({0.5, -1.0, 0.0}, options), ag::tensor({0.25, 2.0, 1.0}, options),
                        {x[1], x[2]});
}

using Mode = ag::InterpolateMode;

const Cases registered{{
    {"conv2d", [](In x) { return conv2d(x[0], x[1], {.bias = x[2], .padding = 1}); }},
    {"conv2d strided",
     [](In x) { return conv2d(x[0], x[1], {.stride = {2, 1}, .padding = {0, 2}, .dilation = {1, 2}, .groups = 2}); }},
    {"conv2d unbatched", [](In x) { return conv2d(x[0], x[1]); }},
    {"conv1d same", [](In x) { return conv1d(x[0], x[1], {.bias = x[2], .padding = "same", .dilation = 3}); }},
    {"conv3d",
     [](In x) {
       return conv3d(x[0], x[1],
                     {.bias = x[2], .stride = {2, 1, 1}, .padding = {1, 0, 1}, .dilation = {1, 2, 1}, .groups = 2});
     }},
    {"conv_transpose1d",
     [](In x) { return conv_transpose1d(x[0], x[1], {.stride = 2, .output_padding = 2, .dilation = 3}); }},
    {"conv_transpose2d",
     [](In x) {
       return conv_transpose2d(x[0], x[1],
                               {.bias = x[2], .stride = 2, .padding = {1, 0}, .output_padding = {1, 0}, .groups = 2});
     }},
    {"conv_transpose3d",
     [](In x) { return conv_transpose3d(x[0], x[1], {.stride = {2, 1, 2}, .padding = {0, 1, 0}}); }},
    {"batch_norm volumes", [](In x) { return batch_norm(x[0], {}, {}, {x[1], x[2], true}); }},
    {"batch_norm", [](In x) { return batch_norm(x[0], {}, {}, {x[1], x[2], true}); }},
    {"batch_norm rows", [](In x) { return batch_norm(x[0], {}, {}, {.training = true, .eps = 0.1}); }},
    {"batch_norm eval", evaluate_batch_norm},
    {"max_pool2d", [](In x) { return max_pool2d(x[0], 2); }},
    {"max_pool2d overlapping",
     [](In x) { return max_pool2d(x[0], {3, 2}, {.stride = 2, .padding = 1, .dilation = {1, 2}, .ceil_mode = true}); }},
    {"max_pool1d", [](In x) { return max_pool1d(x[0], 3, {.stride = 1}); }},
    {"max_pool3d",
     [](In x) {
       return max_pool3d(x[0], {2, 3, 2}, {.stride = {1, 2, 2}, .padding = {0, 1, 1}, .dilation = {2, 1, 1}});
     }},
    {"avg_pool1d", [](In x) { return avg_pool1d(x[0], 2); }},
    {"avg_pool2d", [](In x) { return avg_pool2d(x[0], 3, {.stride = {2, 1}, .padding = 1, .ceil_mode = true}); }},
    {"avg_pool2d divisor", [](In x) { return avg_pool2d(x[0], {2, 3}, {.divisor_override = 5}); }},
    {"avg_pool3d",
     [](In x) { return avg_pool3d(x[0], {3, 2, 2}, {.stride = 2, .padding = 1, .count_include_pad = false}); }},
    {"adaptive max_pool2d", [](In x) { return adaptive_max_pool2d(x[0], {3, 2}); }},
    {"adaptive max_pool3d", [](In x) { return adaptive_max_pool3d(x[0], {2, 1, 4}); }},
    {"adaptive avg_pool3d", [](In x) { return adaptive_avg_pool3d(x[0], {2, 3, 1}); }},
    {"global pool channels-last",
     [](In x) { return adaptive_avg_pool2d(x[0].contiguous(ag::MemoryFormat::channels_last), 1); }},
    {"interpolate nearest", [](In x) { return interpolate(x[0], {.scale_factor = {2, 1.5}}); }},
    {"interpolate bilinear", [](In x) { return interpolate(x[0], {.size = {5, 3}, .mode = Mode::bilinear}); }},
    {"interpolate bilinear corners",
     [](In x) { return interpolate(x[0], {.scale_factor = 2, .mode = Mode::bilinear, .align_corners = true}); }},
    {"interpolate trilinear",
     [](In x) {
       return interpolate(x[0], {.scale_factor = 1.7, .mode = Mode::trilinear, .recompute_scale_factor = true});
     }},
    {"interpolate bicubic", [](In x) { return interpolate(x[0], {.size = {7, 3}, .mode = Mode::bicubic}); }},
    {"interpolate bicubic corners",
     [](In x) { return interpolate(x[0], {.scale_factor = {1.1, 2}, .mode = Mode::bicubic, .align_corners = true}); }},
    {"interpolate area", [](In x) { return interpolate(x[0], {.size = 2, .mode = Mode::area}); }},
    {"global pool", [](In x) { return adaptive_avg_pool2d(x[0], 1); }},
    {"adaptive pool", [](In x) { return adaptive_avg_pool2d(x[0], {3, 2}); }},
}};

}  // namespace
