#pragma once

#include <cudnnxx/convolution/descriptor.hpp>

#include "device/calls.hpp"
#include "device/gpu/typed.hpp"

namespace autograd::detail::gpu {

/// cudnnxx's descriptors for a problem. `Rank` is 2 if it is planar, else 3.
template <class T, int Rank>
struct ConvolutionDescriptors {
  using Format = std::conditional_t<Rank == 2, cx::NHWC, cx::NDHWC>;

  explicit ConvolutionDescriptors(const ConvolutionCall::Problem& problem)
      : convolution{{.padding = spatial(problem.sliding.padding),
                     .stride = spatial(problem.sliding.stride),
                     .dilation = spatial(problem.sliding.dilation),
                     .groups = problem.sliding.groups}},
        input{describe_input(problem.x)},
        filter{describe_filter(problem.w)} {}

  cx::ConvolutionDescriptor<cx::Scalar<T>, Rank> convolution;
  cx::TensorDescriptor<T, Format> input;
  cx::FilterDescriptor<T, Format> filter;

 private:
  static cx::Dims<Rank> spatial(const std::array<std::int64_t, 3>& values) {
    auto dims = cx::Dims<Rank>::filled(0);
    for (int d = 0; d < Rank; ++d) dims[d] = values[3 - Rank + d];
    return dims;
  }

  static cx::TensorDescriptor<T, Format> describe_input(const Images& x) {
    if constexpr (Rank == 2) {
      return describe_images<T>(x);
    } else {
      return cx::TensorDescriptor<T, Format>{{.n = x.n, .c = x.c, .d = x.d, .h = x.h, .w = x.w}};
    }
  }

  static cx::FilterDescriptor<T, Format> describe_filter(const Images& w) {
    if constexpr (Rank == 2) {
      return cx::FilterDescriptor<T, Format>{{.k = w.n, .c = w.c, .r = w.h, .s = w.w}};
    } else {
      return cx::FilterDescriptor<T, Format>{{.k = w.n, .c = w.c, .t = w.d, .r = w.h, .s = w.w}};
    }
  }
};

/// Where cuDNN has no fused engine, the engine's own kernels do better than a graph's steps.
inline cx::Policy fused_only(cx::Policy policy) {
  policy.exclude.emplace_back("steps");
  return policy;
}

}  // namespace autograd::detail::gpu
