#include "planned_convolution.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

#include <cudnnxx/convolution/plan.hpp>

namespace bench {

namespace {

template <int N>
cx::Dims<N> dims_of(const std::vector<int>& values) {
  std::array<std::int64_t, N> dims{};
  std::ranges::copy(values, dims.begin());
  return dims;
}

/// The shape whose fields are `values`.
template <template <int> class Shape, int Rank>
Shape<Rank> shape_of(const std::vector<int>& values) {
  const std::array<std::int64_t, Rank> dims = dims_of<Rank>(values);
  return std::apply([](auto... sizes) { return Shape<Rank>{sizes...}; }, dims);
}

template <cx::Direction D, class T, class F>
PlannedConvolution plan_typed(const Gpu& gpu, const Layer& l, const cx::Policy& policy) {
  constexpr int axes = F::rank - 2;
  const cx::TensorDescriptor<T, F> input{shape_of<cx::TensorShape, F::rank>(l.input())};
  const cx::FilterDescriptor<T, F> filter{shape_of<cx::FilterShape, F::rank>(l.filter())};
  const cx::ConvolutionDescriptor<cx::Scalar<T>, axes> convolution{{.padding = dims_of<axes>(l.each(&Axis::pad)),
                                                                    .stride = dims_of<axes>(l.each(&Axis::stride)),
                                                                    .dilation = dims_of<axes>(l.each(&Axis::dilation)),
                                                                    .groups = l.groups}};
  const auto made = cx::plan_convolution<D>(gpu.handle, convolution, input, filter, policy);
  const std::array sizes{input.size(), filter.size(), convolution.output(input, filter).size()};

  return {made, [&gpu, made, sizes](ConvolutionPointers p, cx::DeviceSpan<std::byte> workspace) {
            const cx::DeviceSpan x{static_cast<T*>(p.x), sizes[0]};
            const cx::DeviceSpan w{static_cast<T*>(p.w), sizes[1]};
            const cx::DeviceSpan y{static_cast<T*>(p.y), sizes[2]};
            if constexpr (D == cx::Direction::forward) {
              made(gpu.handle, {.x = x, .w = w, .y = y}, workspace);
            } else if constexpr (D == cx::Direction::backward_data) {
              made(gpu.handle, {.dy = y, .w = w, .dx = x}, workspace);
            } else {
              made(gpu.handle, {.x = x, .dy = y, .dw = w}, workspace);
            }
          }};
}

template <class T, class F>
PlannedConvolution plan_formatted(const Gpu& gpu, const ConvolutionSpec& spec, const cx::Policy& policy) {
  using enum cx::Direction;
  if (spec.direction == forward) return plan_typed<forward, T, F>(gpu, spec.layer, policy);
  if (spec.direction == backward_data) return plan_typed<backward_data, T, F>(gpu, spec.layer, policy);
  return plan_typed<backward_filter, T, F>(gpu, spec.layer, policy);
}

}  // namespace

PlannedConvolution plan(const Gpu& gpu, const ConvolutionSpec& spec, cudnnDataType_t type, const cx::Policy& policy) {
  return visit_type(type, [&]<class T>(T) {
    if (spec.layer.is_3d()) {
      return spec.channels_last ? plan_formatted<T, cx::NDHWC>(gpu, spec, policy)
                                : plan_formatted<T, cx::NCDHW>(gpu, spec, policy);
    }
    return spec.channels_last ? plan_formatted<T, cx::NHWC>(gpu, spec, policy)
                              : plan_formatted<T, cx::NCHW>(gpu, spec, policy);
  });
}

ConvolutionData::ConvolutionData(const Gpu& gpu, const ConvolutionSpec& spec, cudnnDataType_t type)
    : gpu_{gpu}, direction_{spec.direction} {
  for (const std::vector<int>& dims : {spec.layer.output(), spec.layer.input(), spec.layer.filter()}) {
    const std::size_t count = std::accumulate(dims.begin(), dims.end(), std::size_t{1}, std::multiplies{});
    arrays_.push_back(
        gpu.random(type, count, {.seed = static_cast<unsigned>(arrays_.size()), .rounded_to = spec.type()}));
  }
}

ConvolutionPointers ConvolutionData::writing(Array& result) {
  const auto of = [&](cx::Direction writer) {
    return (writer == direction_ ? result : arrays_[static_cast<std::size_t>(writer)]).data();
  };
  return {of(cx::Direction::backward_data), of(cx::Direction::backward_filter), of(cx::Direction::forward)};
}

Array ConvolutionData::result() const {
  const Array& like = arrays_[static_cast<std::size_t>(direction_)];
  return gpu_.poisoned(like.type, like.count);
}

cx::Policy classic_numerics(Precision precision) {
  return {.allow_tf32 = precision == Precision::tf32,
          .allow_winograd_nonfused = true,
          .allow_reduced_precision_reduction = true};
}

}  // namespace bench
