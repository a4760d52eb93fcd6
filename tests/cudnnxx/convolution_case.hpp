#pragma once

#include <cudnnxx/cudnnxx.hpp>

#include "engines.hpp"
#include "reference_convolution.hpp"
#include "support/test.hpp"

namespace testing {

/// Calls `f.template operator()<D>()` for each direction D.
template <class F>
void for_each_direction(F f) {
  f.template operator()<cx::Direction::forward>();
  f.template operator()<cx::Direction::backward_data>();
  f.template operator()<cx::Direction::backward_filter>();
}

/// One convolution with random data in all three tensors, to be run in any direction against the reference.
template <class Convolution, class Input, class Filter, class Output>
struct ConvolutionCase {
  using T = typename Input::ElementType;

  Convolution convolution;
  Input input;
  Filter filter;
  Output output;
  HostTensor x = random(input);
  HostTensor w = random(filter);
  HostTensor y = random(output);

  template <cx::Direction D>
  cx::ConvolutionPlan<D, T> plan(const cx::Policy& policy = {}, cx::Blend<T> blend = {}) const {
    return cx::plan_convolution<D>(gpu().handle, convolution, input, filter, output, policy, blend);
  }

  /// What `run(operands)` writes. With beta 0 the result's memory starts as NaN.
  template <cx::Direction D, class Run>
  HostTensor result_of(const Run& run, cx::Blend<T> blend = {}) const {
    using enum cx::Direction;
    const auto memory = [&](cx::Direction writer, const auto& descriptor, const HostTensor& values) {
      return D == writer && blend.beta == 0 ? gpu().poisoned(descriptor) : gpu().upload(descriptor, values);
    };
    auto xs = memory(backward_data, input, x);
    auto ws = memory(backward_filter, filter, w);
    auto ys = memory(forward, output, y);
    if constexpr (D == forward) {
      run(cx::ConvolutionOperands<D, T>{.x = xs, .w = ws, .y = ys});
      return gpu().download(output, ys);
    } else if constexpr (D == backward_data) {
      run(cx::ConvolutionOperands<D, T>{.dy = ys, .w = ws, .dx = xs});
      return gpu().download(input, xs);
    } else {
      run(cx::ConvolutionOperands<D, T>{.x = xs, .dy = ys, .dw = ws});
      return gpu().download(filter, ws);
    }
  }

  template <cx::Direction D>
  HostTensor result(const cx::ConvolutionPlan<D, T>& plan, cx::Blend<T> blend = {}) const {
    return result_of<D>([&](const auto& operands) { gpu().run(plan, operands); }, blend);
  }

  [[nodiscard]] HostTensor expected(cx::Direction direction, cx::Blend<T> blend = {}) const {
    const HostTensor& prior = direction == cx::Direction::forward         ? y
                              : direction == cx::Direction::backward_data ? x
                                                                          : w;
    return blended(convolve(direction, convolution, x, w, y), prior, blend.alpha, blend.beta);
  }

  template <cx::Direction D>
  double error(const cx::ConvolutionPlan<D, T>& plan, cx::Blend<T> blend = {}) const {
    return relative_error(result(plan, blend), expected(D, blend));
  }

  void check_all_directions(const cx::Policy& policy = {}, cx::Blend<T> blend = {}) const {
    for_each_direction([&]<cx::Direction D> {
      const auto made = plan<D>(policy, blend);
      INFO(fmt::format("direction {} of {}: {} * {} by {}", static_cast<int>(D), convolution, input, filter, made));
      CHECK(error(made, blend) <= tolerance<T>());
    });
  }
};

template <class Convolution, class Input, class Filter, class Output>
auto convolution_case(Convolution convolution, Input input, Filter filter, Output output) {
  return ConvolutionCase<Convolution, Input, Filter, Output>{std::move(convolution), std::move(input),
                                                             std::move(filter), std::move(output)};
}

template <class T, class F>
auto convolution_case(const cx::TensorShape<F::rank>& x, const cx::FilterShape<F::rank>& w,
                      const cx::ConvolutionOptions<F::rank - 2>& options = {}) {
  cx::ConvolutionDescriptor<cx::Scalar<T>, F::rank - 2> convolution{options};
  cx::TensorDescriptor<T, F> input{x};
  cx::FilterDescriptor<T, F> filter{w};
  auto output = convolution.output(input, filter);
  return convolution_case(std::move(convolution), std::move(input), std::move(filter), std::move(output));
}

}  // namespace testing
