#include "raw_convolution.hpp"

#include <array>

namespace bench {

namespace {

cudnnTensorFormat_t format_of(bool channels_last) { return channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW; }

cudnnMathType_t math_of(Precision precision) {
  if (precision == Precision::fp32) return CUDNN_FMA_MATH;
  return precision == Precision::tf32 ? CUDNN_DEFAULT_MATH : CUDNN_TENSOR_OP_MATH;
}

template <class Performance, class Find>
std::vector<RawConvolution::Algorithm> collect(cudnnMathType_t math, Find find) {
  std::array<Performance, 32> found{};
  int count = 0;
  cx::check(find(static_cast<int>(found.size()), &count, found.data()), "finding the classic algorithms");
  std::vector<RawConvolution::Algorithm> algorithms;
  for (const Performance& p : std::span{found}.first(count)) {
    if (p.status == CUDNN_STATUS_SUCCESS)
      algorithms.push_back({p.algo, math == CUDNN_FMA_MATH ? math : p.mathType, p.memory});
  }
  return algorithms;
}

}  // namespace

cudnnDataType_t ConvolutionSpec::type() const {
  if (precision == Precision::fp16) return CUDNN_DATA_HALF;
  return precision == Precision::bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
}

ConvolutionSpec ConvolutionSpec::of(const Context& context, const Layer& layer, cx::Direction direction,
                                    Precision precision, bool channels_last) {
  return {layer, direction, layer.precision.value_or(context.precision.value_or(precision)),
          layer.channels_last.value_or(context.channels_last.value_or(channels_last))};
}

std::string ConvolutionSpec::label() const {
  constexpr std::array directions{"fwd", "dgrad", "wgrad"};
  return fmt::format("{} {} {} {}", layer.label(), name_of(precision), layer.format_name(channels_last),
                     directions.at(static_cast<std::size_t>(direction)));
}

RawTensor raw_tensor(cudnnDataType_t type, bool channels_last, std::span<const int> dims) {
  cudnnTensorDescriptor_t raw = nullptr;
  cx::check(cudnnCreateTensorDescriptor(&raw), "creating a tensor descriptor");
  RawTensor tensor{raw};
  cx::check(
      cudnnSetTensorNdDescriptorEx(raw, format_of(channels_last), type, static_cast<int>(dims.size()), dims.data()),
      "describing a tensor");
  return tensor;
}

RawConvolution::RawConvolution(cudnnHandle_t handle, const ConvolutionSpec& spec)
    : handle_{handle}, direction_{spec.direction}, math_{math_of(spec.precision)} {
  const Layer& l = spec.layer;
  const int rank = l.is_3d() ? 3 : 2;
  x_ = raw_tensor(spec.type(), spec.channels_last, l.input());
  y_ = raw_tensor(spec.type(), spec.channels_last, l.output());

  cudnnFilterDescriptor_t filter = nullptr;
  cx::check(cudnnCreateFilterDescriptor(&filter), "creating a filter descriptor");
  w_.reset(filter);
  cx::check(cudnnSetFilterNdDescriptor(filter, spec.type(), format_of(spec.channels_last), rank + 2, l.filter().data()),
            "describing a filter");

  cudnnConvolutionDescriptor_t convolution = nullptr;
  cx::check(cudnnCreateConvolutionDescriptor(&convolution), "creating a convolution descriptor");
  convolution_.reset(convolution);
  cx::check(cudnnSetConvolutionNdDescriptor(convolution, rank, l.each(&Axis::pad).data(), l.each(&Axis::stride).data(),
                                            l.each(&Axis::dilation).data(), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
            "describing a convolution");
  cx::check(cudnnSetConvolutionGroupCount(convolution, l.groups), "setting the groups");
}

std::vector<RawConvolution::Algorithm> RawConvolution::find(ConvolutionPointers p,
                                                            cx::DeviceSpan<std::byte> workspace) const {
  cx::check(cudnnSetConvolutionMathType(convolution_.get(), math_), "setting the math type");
  if (direction_ == cx::Direction::forward) {
    return collect<cudnnConvolutionFwdAlgoPerf_t>(math_, [&](auto... out) {
      return cudnnFindConvolutionForwardAlgorithmEx(handle_, x_.get(), p.x, w_.get(), p.w, convolution_.get(), y_.get(),
                                                    p.y, out..., workspace.data(), workspace.size());
    });
  }
  if (direction_ == cx::Direction::backward_data) {
    return collect<cudnnConvolutionBwdDataAlgoPerf_t>(math_, [&](auto... out) {
      return cudnnFindConvolutionBackwardDataAlgorithmEx(handle_, w_.get(), p.w, y_.get(), p.y, convolution_.get(),
                                                         x_.get(), p.x, out..., workspace.data(), workspace.size());
    });
  }
  return collect<cudnnConvolutionBwdFilterAlgoPerf_t>(math_, [&](auto... out) {
    return cudnnFindConvolutionBackwardFilterAlgorithmEx(handle_, x_.get(), p.x, y_.get(), p.y, convolution_.get(),
                                                         w_.get(), p.w, out..., workspace.data(), workspace.size());
  });
}

void RawConvolution::run(const Algorithm& algorithm, ConvolutionPointers p, cx::DeviceSpan<std::byte> workspace) const {
  const float one = 1, zero = 0;
  cx::check(cudnnSetConvolutionMathType(convolution_.get(), algorithm.math), "setting the math type");
  cudnnStatus_t status{};
  if (direction_ == cx::Direction::forward) {
    status = cudnnConvolutionForward(handle_, &one, x_.get(), p.x, w_.get(), p.w, convolution_.get(),
                                     static_cast<cudnnConvolutionFwdAlgo_t>(algorithm.id), workspace.data(),
                                     workspace.size(), &zero, y_.get(), p.y);
  } else if (direction_ == cx::Direction::backward_data) {
    status = cudnnConvolutionBackwardData(handle_, &one, w_.get(), p.w, y_.get(), p.y, convolution_.get(),
                                          static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm.id), workspace.data(),
                                          workspace.size(), &zero, x_.get(), p.x);
  } else {
    status = cudnnConvolutionBackwardFilter(handle_, &one, x_.get(), p.x, y_.get(), p.y, convolution_.get(),
                                            static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm.id),
                                            workspace.data(), workspace.size(), &zero, w_.get(), p.w);
  }
  cx::check(status, "running a classic convolution");
}

}  // namespace bench
