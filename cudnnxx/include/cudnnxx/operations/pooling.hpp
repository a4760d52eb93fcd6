#pragma once

#include <cudnnxx/operations/plan.hpp>

namespace cudnnxx {

/// What is taken of each window.
enum class PoolingMode {
  max,                        ///< NaN propagates, and among equal inputs one gets the gradient
  average,                    ///< padding counts as zeros
  average_excluding_padding,  ///< padding does not count
};

/// Each list has one value for each spatial dimension, outermost first.
template <int SpatialRank>
struct PoolingOptions {
  PoolingMode mode = PoolingMode::max;
  Dims<SpatialRank> window = Dims<SpatialRank>::filled(detail::required_dimension<SpatialRank>());
  Dims<SpatialRank> stride = window;
  /// On both sides, and smaller than the window.
  Dims<SpatialRank> padding = Dims<SpatialRank>::filled(0);
  /// Rounds the output's size up, as PyTorch does: the last window may pass the padding, if it starts before it.
  /// With padding and `average`, planning throws `NotSupported` if it does; `graph::average_pool` takes that.
  bool ceil_mode = false;
};

namespace detail {

struct Pooling {
  Layout input;
  PoolingMode mode;
  std::vector<std::int64_t> window, stride, padding;
  bool ceil_mode = false;

  template <int N>
  static Pooling of(const Layout& input, const PoolingOptions<N>& options) {
    const auto list = [](const Dims<N>& dims) { return std::vector<std::int64_t>(dims.begin(), dims.end()); };
    return {input, options.mode, list(options.window), list(options.stride), list(options.padding), options.ceil_mode};
  }

  [[nodiscard]] Layout output() const;
  void validate() const;
  [[nodiscard]] std::string to_string() const;
  [[nodiscard]] SharedPlan plan(HandleView handle, Pass pass, const Policy& policy, Blending blend) const;
};

}  // namespace detail

/// The largest or the mean value of each window of 1-D, 2-D or 3-D images. Needs no GPU.
template <class T, class F>
class PoolingDescriptor : public detail::Described<detail::Pooling> {
  static_assert(rules::Pooling<T, F>,
                "cudnnxx: pooling takes half, bfloat16, float, double or int8 data of rank 3, 4 or 5");

 public:
  using ElementType = T;
  using Options = PoolingOptions<F::rank - 2>;
  using ForwardOperands = UnaryOperands<T>;
  using BackwardOperands = UnaryBackwardOperands<T>;

  /// `input` describes x and dx. Throws `InvalidArgument` for a window or stride below 1, for padding that is
  /// negative or as large as the window, and for a window larger than the padded input.
  PoolingDescriptor(const TensorDescriptor<T, F>& input, const Options& options, Location where = Location::current())
      : Described{detail::Pooling::of(detail::layout_of(input), options), where}, options_{options} {}

  [[nodiscard]] const Options& options() const noexcept { return options_; }

  /// Describes y and dy. Windows that would pass the padding are left out, except in ceil mode.
  [[nodiscard]] TensorDescriptor<T, Packed<F>> output(Location where = Location::current()) const {
    return detail::at(where, [&] { return detail::Access::make<TensorDescriptor<T, Packed<F>>>(erased().output()); });
  }

 private:
  Options options_;
};

template <class T, class F>
PoolingDescriptor(const TensorDescriptor<T, F>&, const PoolingOptions<F::rank - 2>&) -> PoolingDescriptor<T, F>;

}  // namespace cudnnxx
