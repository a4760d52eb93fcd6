#pragma once

#include <cudnnxx/rules.hpp>
#include <cudnnxx/tensor.hpp>

namespace cudnnxx {

/// Which values share a mean and a variance.
enum class BatchNormMode {
  /// One mean and variance for each channel, by the fastest kernel that is accurate for any data.
  spatial,
  /// The same statistics, but cuDNN may use persistent kernels whose sums can overflow on large values.
  spatial_persistent,
  /// One mean and variance for each element of a sample.
  per_activation,
};

/// What follows the normalisation.
enum class BatchNormFusion {
  none,      ///< y = norm(x)
  relu,      ///< y = max(norm(x), 0)
  add_relu,  ///< y = max(norm(x) + z, 0)
};

/// What all three passes of a batch norm must agree on.
struct BatchNormOptions {
  BatchNormMode mode = BatchNormMode::spatial;
  /// Added to the variance, unchanged: 0 stays 0.
  double epsilon = 1e-5;
};

namespace detail {

/// A batch norm as run-time values.
struct BatchNorm {
  Layout data;
  BatchNormOptions options;
  BatchNormFusion fusion;

  /// Throws `InvalidArgument` for an epsilon that is negative or not finite.
  [[nodiscard]] Layout parameters() const;
  [[nodiscard]] std::string to_string() const;
};

}  // namespace detail

/// A batch norm over one shape of data. Training, inference and backward are all planned from it, so they cannot
/// disagree on the mode, the epsilon or the fusion. Needs no GPU.
template <class T, class F, BatchNormFusion Fusion = BatchNormFusion::none>
class BatchNormDescriptor {
  static_assert(rules::BatchNormType<T>, "cudnnxx: batch norm takes half, bfloat16, float or double data");
  static_assert(rules::Images<F>, "cudnnxx: batch norm takes a tensor of rank 3, 4 or 5");

 public:
  using Parameters = TensorDescriptor<Scalar<T>, Packed<F>>;

  /// `data` describes x, y, z and their gradients. Throws `InvalidArgument` for an epsilon that is negative or not
  /// finite.
  template <class X, class XFormat>
  explicit BatchNormDescriptor(const TensorDescriptor<X, XFormat>& data, const BatchNormOptions& options = {},
                               Location where = Location::current())
      : erased_{detail::layout_of(data), options, Fusion},
        parameters_{detail::at(where, [&] { return detail::Access::make<Parameters>(erased_.parameters()); })} {
    static_assert(std::same_as<X, T> && std::same_as<XFormat, F>,
                  "cudnnxx: the tensor's element type and format must be the batch norm's");
  }

  /// The scale, the bias, their gradients and every statistic: one value for each channel, or in per-activation mode
  /// for each element of a sample. They are aligned as the data is, to their own element at least.
  [[nodiscard]] const Parameters& parameters() const noexcept { return parameters_; }
  [[nodiscard]] const BatchNormOptions& options() const noexcept { return erased_.options; }

  using PrintedByCudnnxx = void;
  [[nodiscard]] std::string to_string() const { return erased_.to_string(); }

 private:
  friend struct detail::Access;

  detail::BatchNorm erased_;
  Parameters parameters_;
};

template <class T, class F>
BatchNormDescriptor(const TensorDescriptor<T, F>&, const BatchNormOptions& = {}) -> BatchNormDescriptor<T, F>;

}  // namespace cudnnxx
