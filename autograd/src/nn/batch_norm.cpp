#include "autograd/nn/batch_norm.hpp"

#include <array>

#include "autograd/creation.hpp"
#include "autograd/math.hpp"
#include "base/check.hpp"

namespace autograd::nn {
namespace {

using detail::require;

constexpr std::array<std::string_view, 3> names{"BatchNorm1d", "BatchNorm2d", "BatchNorm3d"};
constexpr std::array<std::string_view, 3> forms{"(N, C) or (N, C, L)", "(N, C, H, W)", "(N, C, D, H, W)"};

}  // namespace

template <std::size_t Rank>
BatchNormNd<Rank>::BatchNormNd(std::int64_t num_features, const BatchNormOptions& options) : options_(options) {
  require(num_features > 0, names[Rank - 1], "expected a positive number of features, got {}", num_features);
  if (options.affine) {
    weight = ones({num_features}, {.requires_grad = true});
    bias = zeros({num_features}, {.requires_grad = true});
  }
  if (options.track_running_stats) {
    running_mean = zeros({num_features});
    running_var = ones({num_features});
    num_batches_tracked = zeros({}, {.dtype = int64});
  }
}

template <std::size_t Rank>
Tensor BatchNormNd<Rank>::operator()(const Tensor& input) const try {
  require(input.dim() == Rank + 2 || (Rank == 1 && input.dim() == 2), names[Rank - 1], "expected an input {}, got {}",
          forms[Rank - 1], input.shape());
  if (!options_.track_running_stats || !is_training()) {
    return batch_norm(input, running_mean, running_var,
                      {.weight = weight, .bias = bias, .training = !options_.track_running_stats, .eps = options_.eps});
  }

  // The cumulative average's factor changes on the device. So there a momentum of 1 puts the batch's statistics in
  // copies, which are blended in afterwards.
  const bool cumulative = !options_.momentum.has_value();
  const Tensor mean = cumulative ? running_mean.clone() : running_mean;
  const Tensor variance = cumulative ? running_var.clone() : running_var;
  Tensor output = batch_norm(input, mean, variance, {weight, bias, true, options_.momentum.value_or(1), options_.eps});
  num_batches_tracked.add_(1);
  if (cumulative) {
    running_mean.add_((mean - running_mean) / num_batches_tracked);
    running_var.add_((variance - running_var) / num_batches_tracked);
  }
  return output;
} catch (const InvalidArgument& error) {
  rethrow_named(error);
}

template <std::size_t Rank>
void BatchNormNd<Rank>::members(Members& visit) {
  WeightedLayer::members(visit);
  visit.buffer("running_mean", running_mean);
  visit.buffer("running_var", running_var);
  visit.buffer("num_batches_tracked", num_batches_tracked);
}

template class BatchNormNd<1>;
template class BatchNormNd<2>;
template class BatchNormNd<3>;

}  // namespace autograd::nn
