#include "ops/channel_norm.hpp"

#include "core/launch.hpp"
#include "ops/images.hpp"

namespace autograd::detail {
namespace {

using kernels::ChannelGrid;

ChannelGrid grid_of(const Tensor& images) {
  return {kernel_type(images.dtype()), images.numel() / images.size(1), images.size(1)};
}

Result like_images(const Tensor& images) { return {image_layout(images.shape(), images)}; }

/// Rows of per-channel values.
Result channel_rows(std::int64_t rows, const Tensor& weight) {
  return {dense({rows, weight.numel()}, weight.dtype(), weight.device())};
}

template <class T = void>
T* data_if(bool present, TensorSpan tensors, std::size_t position) {
  return present ? data_of<T>(tensors[position]) : nullptr;
}

kernels::ChannelGate gate_of(const auto& op, TensorSpan inputs, std::size_t position) {
  return {data_if<std::uint8_t>(op.masked && !op.regates, inputs, position), data_if(op.regates, inputs, position)};
}

}  // namespace

bool suits_channel_ops(const Layout& images) {
  const std::int64_t channels = images.shape[1];
  return channels % ChannelGrid::pack == 0 && channels <= ChannelGrid::max_channels &&
         (images.device.is_cpu() || images.dtype != float64);
}

std::vector<Result> ChannelStatistics::infer(TensorSpan inputs) const {
  const Result statistic{dense_like(layout_of(inputs[1]))};
  std::vector<Result> results{channel_rows(2, inputs[1]), statistic, statistic};
  for (std::size_t running = 3; running < inputs.size(); ++running) results.push_back(Result::in_place(running));
  return results;
}

kernels::ChannelStatistics ChannelStatistics::call(TensorSpan in, TensorSpan out) const {
  return {.grid = grid_of(in[0]),
          .eps = eps,
          .momentum = momentum,
          .x = data_of(in[0]),
          .weight = data_of(in[1]),
          .bias = data_of(in[2]),
          .mean = data_of(out[1]),
          .inverse_std = data_of(out[2]),
          .affine = data_of(out[0]),
          .running_mean = data_if(in.size() > 3, in, 3),
          .running_var = data_if(in.size() > 3, in, 4)};
}

void ChannelStatistics::run(TensorSpan in, TensorSpan out) const { launch(in[0].device(), call(in, out)); }

std::string_view ChannelAffine::name() const {
  if (normalises_residual) return relu ? "normalise_both_add_relu" : "normalise_both_add";
  if (adds) return relu ? "normalise_add_relu" : "normalise_add";
  return relu ? "normalise_relu" : "normalise";
}

std::vector<Result> ChannelAffine::infer(TensorSpan inputs) const {
  std::vector<Result> results{like_images(inputs[0])};
  if (writes_mask) results.push_back({dense({inputs[0].numel() / ChannelGrid::pack}, uint8, inputs[0].device())});
  return results;
}

void ChannelAffine::run(TensorSpan in, TensorSpan out) const {
  launch(in[0].device(), kernels::ChannelAffine{.grid = grid_of(in[0]),
                                                .x = data_of(in[0]),
                                                .affine = data_of(in[1]),
                                                .residual = data_if(adds, in, 2),
                                                .residual_affine = data_if(normalises_residual, in, 3),
                                                .relu = relu,
                                                .y = data_of(out[0]),
                                                .mask = data_if<std::uint8_t>(writes_mask, out, 1)});
}

std::string_view ChannelGradientSums::name() const {
  if (has_twin) return "twin_batch_norm_sums";
  if (regates) return "relu_batch_norm_sums";
  if (adds) return masked ? "add_mask_batch_norm_sums" : "add_batch_norm_sums";
  return masked ? "mask_batch_norm_sums" : "batch_norm_sums";
}

std::vector<Result> ChannelGradientSums::infer(TensorSpan inputs) const {
  const Result channels{dense_like(layout_of(inputs[2]))};
  std::vector<Result> results{channel_rows(3, inputs[2]), channels, channels};
  if (writes_gradient) results.push_back(like_images(inputs[0]));
  if (has_twin) results.insert(results.end(), {channel_rows(3, inputs[2]), channels, channels});
  return results;
}

void ChannelGradientSums::run(TensorSpan in, TensorSpan out) const {
  using Call = kernels::ChannelGradientSums;
  const auto norm = [](TensorSpan given, TensorSpan made) {
    return Call::Norm{data_of(given[0]), data_of(given[1]), data_of(given[2]), data_of(given[3]),
                      data_of(made[0]),  data_of(made[1]),  data_of(made[2])};
  };
  launch(in[0].device(), Call{.grid = grid_of(in[0]),
                              .count = count,
                              .dy = data_of(in[0]),
                              .addend = data_if(adds, in, masked ? 6 : 5),
                              .gate = gate_of(*this, in, 5),
                              .norm = norm(in.subspan(1), out),
                              .twin = has_twin ? norm(in.last(4), out.last(3)) : Call::Norm{},
                              .g = data_if(writes_gradient, out, 3)});
}

std::string_view ChannelGradient::name() const {
  if (has_twin) return "twin_batch_norm_gradients";
  return repeats_forward ? "batch_norm_gradient_and_output" : "batch_norm_gradient";
}

std::vector<Result> ChannelGradient::infer(TensorSpan inputs) const {
  return std::vector<Result>(repeats_forward || has_twin ? 2 : 1, like_images(inputs[1]));
}

void ChannelGradient::run(TensorSpan in, TensorSpan out) const {
  using Call = kernels::ChannelGradient;
  const auto norm = [](TensorSpan given, const Tensor& dx) {
    return Call::Norm{data_of(given[0]), data_of(given[1]), data_of(dx)};
  };
  launch(in[0].device(), Call{.grid = grid_of(in[1]),
                              .dy = data_of(in[0]),
                              .gate = gate_of(*this, in, 3),
                              .norm = norm(in.subspan(1), out[0]),
                              .twin = has_twin ? norm(in.last(2), out[1]) : Call::Norm{},
                              .y = data_if(repeats_forward, out, 1)});
}

}  // namespace autograd::detail
