#pragma once

/// \file
/// Convolution and batch norm. Both take an empty batch: its operands may be null, the parameters' gradients are 0
/// before they are blended, and no statistic is written.

#include <cudnnxx/batch_norm/plan.hpp>
#include <cudnnxx/convolution/operands.hpp>
#include <cudnnxx/untyped/plan.hpp>

namespace cudnnxx::untyped {

/// As `ConvolutionOptions`. Each list has one value for each spatial dimension, or none for the default.
struct ConvolutionOptions {
  Extents padding;
  Extents padding_end;
  Extents stride;
  Extents dilation;
  std::int64_t groups = 1;
  ConvolutionMode mode = ConvolutionMode::cross_correlation;
  /// The type that the sums are kept in. By default double for double data, int32 for int8, and else float.
  std::optional<cudnnDataType_t> compute;
};

/// A forward convolution, from which every direction is planned.
struct Convolution {
  Layout input;
  /// Packed, in the input's format unless that is strided.
  Layout filter;
  ConvolutionOptions options;
  /// Give it only if it is strided or less aligned.
  std::optional<Layout> output;
};

/// The output that was given, or else the packed one. Throws `InvalidArgument` unless all agree. Needs no GPU.
[[nodiscard]] Layout output_of(const Convolution& convolution, Location where = Location::current());

/// The parameters are x, w and y; dx, w and dy; or x, dw and dy. `blend` applies to the one that is written.
[[nodiscard]] Plan plan_convolution(HandleView handle, Direction direction, const Convolution& convolution,
                                    const Policy& policy = {}, Blend<double> blend = {},
                                    Location where = Location::current());

/// As `BatchNormDescriptor`.
struct BatchNorm {
  Layout data;
  BatchNormOptions options;
  BatchNormFusion fusion = BatchNormFusion::none;
};

/// The scale, the bias, their gradients and every statistic. Needs no GPU.
[[nodiscard]] Layout parameters_of(const BatchNorm& norm, Location where = Location::current());

/// The operands are those of `BatchNormTrainingOperands`, with names such as "running.mean" for a pair's.
[[nodiscard]] Plan plan_training(HandleView handle, const BatchNorm& norm, const Policy& policy = {},
                                 Blend<double> blend = {}, Location where = Location::current());
/// The operands are those of `BatchNormInferenceOperands`.
[[nodiscard]] Plan plan_inference(HandleView handle, const BatchNorm& norm, const Policy& policy = {},
                                  Blend<double> blend = {}, Location where = Location::current());
/// The operands are those of `BatchNormBackwardOperands`.
[[nodiscard]] Plan plan_backward(HandleView handle, const BatchNorm& norm, const Policy& policy = {},
                                 BatchNormBackwardBlend<double> blend = {}, Location where = Location::current());

}  // namespace cudnnxx::untyped
