#pragma once

// The baseline: cuDNN's classic convolution calls, written by hand. Of cudnnxx it uses only `check` and owners.

#include <span>
#include <vector>

#include <cudnnxx/convolution/operands.hpp>

#include "suites.hpp"

namespace bench {

struct ConvolutionSpec {
  Layer layer;
  cx::Direction direction;
  Precision precision;
  bool channels_last;

  /// With the type and the format of the layer, or else of the command line, or else these.
  [[nodiscard]] static ConvolutionSpec of(const Context& context, const Layer& layer, cx::Direction direction,
                                          Precision precision, bool channels_last);

  [[nodiscard]] cudnnDataType_t type() const;
  [[nodiscard]] std::string label() const;
};

/// The input, the filter and the output, whichever the direction writes.
struct ConvolutionPointers {
  void* x;
  void* w;
  void* y;
};

using RawTensor = cx::detail::Owner<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

[[nodiscard]] RawTensor raw_tensor(cudnnDataType_t type, bool channels_last, std::span<const int> dims);

class RawConvolution {
 public:
  struct Algorithm {
    int id;
    cudnnMathType_t math;
    std::size_t workspace;
  };

  RawConvolution(cudnnHandle_t handle, const ConvolutionSpec& spec);

  /// Every algorithm that runs within the workspace, fastest first by cuDNN's find.
  [[nodiscard]] std::vector<Algorithm> find(ConvolutionPointers p, cx::DeviceSpan<std::byte> workspace) const;
  void run(const Algorithm& algorithm, ConvolutionPointers p, cx::DeviceSpan<std::byte> workspace) const;

 private:
  cudnnHandle_t handle_;
  cx::Direction direction_;
  cudnnMathType_t math_;
  RawTensor x_;
  RawTensor y_;
  cx::detail::Owner<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> w_;
  cx::detail::Owner<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> convolution_;
};

}  // namespace bench
