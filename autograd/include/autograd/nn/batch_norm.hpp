#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "autograd/functional/batch_norm.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// The options of BatchNormNd.
struct BatchNormOptions {
  double eps = 1e-5;
  std::optional<double> momentum = 0.1;  ///< `std::nullopt` gives the plain average over all batches.
  bool affine = true;
  bool track_running_stats = true;
};

/// `batch_norm` with the batch's statistics in training mode and the running ones in eval mode. The input has `Rank`
/// dimensions after (N, C); BatchNorm1d also takes (N, C).
template <std::size_t Rank>
class BatchNormNd : public WeightedLayer {
 public:
  explicit BatchNormNd(std::int64_t num_features, const BatchNormOptions& options = {});
  Tensor operator()(const Tensor& input) const;

  Tensor running_mean;
  Tensor running_var;
  Tensor num_batches_tracked;

 protected:
  void members(Members& visit) override;

 private:
  BatchNormOptions options_;
};

/// BatchNormNd for inputs (N, C, L).
struct BatchNorm1d : BatchNormNd<1> {
  using BatchNormNd::BatchNormNd;
};

/// BatchNormNd for inputs (N, C, H, W).
struct BatchNorm2d : BatchNormNd<2> {
  using BatchNormNd::BatchNormNd;
};

/// BatchNormNd for inputs (N, C, D, H, W).
struct BatchNorm3d : BatchNormNd<3> {
  using BatchNormNd::BatchNormNd;
};

}  // namespace autograd::nn
