#include "backend/operations.hpp"

#include "base/convolution.hpp"

namespace cudnnxx::detail::backend {

namespace {

struct ConvolutionNames {
  cudnnBackendDescriptorType_t operation;
  Attribute parameters, input, filter, output, alpha, beta;
};

/// By `Direction`.
constexpr std::array<ConvolutionNames, 3> convolution_names{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

Descriptor describe(const Convolution& parameters) {
  const auto spatial = [&](const std::array<std::int64_t, 3>& values) { return Ints{values}.first(parameters.rank); };
  return Descriptor{CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, "a convolution"}
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, parameters.compute)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, native_mode(parameters.mode))
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::int64_t{parameters.rank})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, spatial(parameters.padding))
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, spatial(parameters.padding_end))
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, spatial(parameters.stride))
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, spatial(parameters.dilation))
      .finalize();
}

Descriptor start_pointwise(Descriptor function) {
  return Descriptor{CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, "a pointwise operation"}.set(
      CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalize());
}

}  // namespace

Descriptor convolution(Direction direction, const Convolution& parameters, const Descriptor& input,
                       const Descriptor& filter, const Descriptor& output, Blending blend) {
  const ConvolutionNames& names = convolution_names.at(static_cast<std::size_t>(direction));
  Descriptor operation{names.operation, "a convolution operation"};
  operation.set(names.parameters, describe(parameters));
  operation.set(names.input, input).set(names.filter, filter).set(names.output, output);
  if (parameters.compute == CUDNN_DATA_DOUBLE) {
    operation.set(names.alpha, blend.alpha).set(names.beta, blend.beta);
  } else {
    operation.set(names.alpha, static_cast<float>(blend.alpha)).set(names.beta, static_cast<float>(blend.beta));
  }
  return operation.finalize();
}

Descriptor function(cudnnPointwiseMode_t mode, cudnnDataType_t compute) {
  return Descriptor{CUDNN_BACKEND_POINTWISE_DESCRIPTOR, "a function"}
      .set(CUDNN_ATTR_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, compute);
}

Descriptor pointwise(Descriptor function, const std::vector<Descriptor>& inputs, const Descriptor& y) {
  constexpr std::array names{CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                             CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  Descriptor operation = start_pointwise(std::move(function));
  for (std::size_t i = 0; i < inputs.size(); ++i) operation.set(names.at(i), inputs[i]);
  return operation.set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y).finalize();
}

Descriptor pointwise_backward(Descriptor function, const Descriptor& dy, const Descriptor& x, const Descriptor& dx) {
  return start_pointwise(std::move(function))
      .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_DYDESC, dy)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_DXDESC, dx)
      .finalize();
}

Descriptor matmul(cudnnDataType_t compute, const Descriptor& a, const Descriptor& b, const Descriptor& c) {
  Descriptor types{CUDNN_BACKEND_MATMUL_DESCRIPTOR, "a matrix product's types"};
  return Descriptor{CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, "a matrix product"}
      .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, types.set(CUDNN_ATTR_MATMUL_COMP_TYPE, compute).finalize())
      .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a)
      .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b)
      .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, c);
}

Descriptor reduction(ReductionOperator op, const Descriptor& x, const Descriptor& y) {
  Descriptor parameters{CUDNN_BACKEND_REDUCTION_DESCRIPTOR, "a reduction's operator"};
  parameters.set_raw(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 1, &op)
      .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT);
  return Descriptor{CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, "a reduction"}
      .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, parameters.finalize())
      .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x)
      .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y)
      .finalize();
}

}  // namespace cudnnxx::detail::backend
