#include "planned_convolution.hpp"

#include <cudnnxx/convolution/plan.hpp>

namespace bench {

namespace {

template <cx::Direction D, class T, class F>
PlannedConvolution plan_typed(const Gpu& gpu, const Layer& l, const cx::Policy& policy) {
  const cx::TensorDescriptor<T, F> input{{.n = l.n, .c = l.c, .h = l.h, .w = l.w}};
  const cx::FilterDescriptor<T, F> filter{{.k = l.k, .c = l.c, .r = l.r, .s = l.s}};
  const cx::ConvolutionDescriptor<cx::Scalar<T>> convolution{
      {.padding = {l.pad_h, l.pad_w}, .stride = {l.stride_h, l.stride_w}}};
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
    return spec.channels_last ? plan_formatted<T, cx::NHWC>(gpu, spec, policy)
                              : plan_formatted<T, cx::NCHW>(gpu, spec, policy);
  });
}

ConvolutionData::ConvolutionData(const Gpu& gpu, const ConvolutionSpec& spec, cudnnDataType_t type)
    : gpu_{gpu}, direction_{spec.direction} {
  const Layer& l = spec.layer;
  const auto add = [&](std::size_t a, std::size_t b, std::size_t c, std::size_t d) {
    arrays_.push_back(
        gpu.random(type, a * b * c * d, {.seed = static_cast<unsigned>(arrays_.size()), .rounded_to = spec.type()}));
  };
  add(l.n, l.k, l.out_h(), l.out_w());
  add(l.n, l.c, l.h, l.w);
  add(l.k, l.c, l.r, l.s);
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
