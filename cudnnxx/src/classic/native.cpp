#include <algorithm>
#include <limits>

#include <cudnnxx/detail/native.hpp>

#include "base/convolution.hpp"
#include "base/errors.hpp"
#include "base/installation.hpp"
#include "base/layouts.hpp"

namespace cudnnxx::detail {

namespace {

constexpr std::int64_t max_int = std::numeric_limits<int>::max();

std::array<int, CUDNN_DIM_MAX> narrow(Ints values) {
  std::array<int, CUDNN_DIM_MAX> narrowed{};
  // Only the stride of a size-1 dimension can be too large by now, and its value does not matter.
  std::ranges::transform(values, narrowed.begin(),
                         [](std::int64_t v) { return static_cast<int>(std::min(v, max_int)); });
  return narrowed;
}

bool is_beyond_classic(const Layout& layout) {
  const cudnnDataType_t type = layout.type();
  return type == CUDNN_DATA_INT64 || type == CUDNN_DATA_BOOLEAN || is_float8(type) ||
         std::max(layout.size(), layout.count()) > max_int;
}

/// The descriptor, or null if cuDNN's setter found it beyond the classic API. The graph API may still take it.
template <class Native>
Native if_supported(Native native, cudnnStatus_t status, std::string_view action) {
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return nullptr;
  check(status, action);
  return native;
}

}  // namespace

void destroy_native_filter(cudnnFilterDescriptor_t filter) noexcept { cudnnDestroyFilterDescriptor(filter); }

void destroy_native_convolution(cudnnConvolutionDescriptor_t convolution) noexcept {
  cudnnDestroyConvolutionDescriptor(convolution);
}

NativeTensor make_native_tensor(const Layout& layout) {
  if (is_beyond_classic(layout)) return nullptr;
  require_installation();
  cudnnTensorDescriptor_t raw = nullptr;
  check(cudnnCreateTensorDescriptor(&raw), "creating a tensor descriptor");
  NativeTensor native{raw};
  const Layout full = at_least_4d(layout);
  const cudnnStatus_t status = cudnnSetTensorNdDescriptor(raw, full.type(), full.rank(), narrow(full.dims()).data(),
                                                          narrow(full.strides()).data());
  return if_supported(std::move(native), status, "describing a tensor");
}

NativeFilter make_native_filter(const Layout& layout) {
  if (is_beyond_classic(layout) || layout.type() == CUDNN_DATA_INT32) return nullptr;
  require_installation();
  cudnnFilterDescriptor_t raw = nullptr;
  check(cudnnCreateFilterDescriptor(&raw), "creating a filter descriptor");
  NativeFilter native{raw};
  const Layout full = at_least_4d(layout);
  const cudnnTensorFormat_t format = full.order() == Order::channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
  const cudnnStatus_t status =
      cudnnSetFilterNdDescriptor(raw, full.type(), format, full.rank(), narrow(full.dims()).data());
  return if_supported(std::move(native), status, "describing a filter");
}

NativeConvolution make_native_convolution(const Convolution& convolution, cudnnMathType_t math) {
  if (convolution.padding != convolution.padding_end) return nullptr;
  require_installation();
  cudnnConvolutionDescriptor_t raw = nullptr;
  check(cudnnCreateConvolutionDescriptor(&raw), "creating a convolution descriptor");
  NativeConvolution native{raw};
  const Convolution full = at_least_2d(convolution);
  constexpr std::string_view action = "describing a convolution";
  check(cudnnSetConvolutionGroupCount(raw, static_cast<int>(full.groups)), action);
  check(cudnnSetConvolutionMathType(raw, math), action);
  const cudnnStatus_t status =
      cudnnSetConvolutionNdDescriptor(raw, full.rank, narrow(full.padding).data(), narrow(full.stride).data(),
                                      narrow(full.dilation).data(), native_mode(full.mode), full.compute);
  return if_supported(std::move(native), status, action);
}

void throw_no_native(std::string_view what) {
  throw NotSupported{
      fmt::format("there is no classic descriptor for {}: it was moved from, or it has what cuDNN's "
                  "classic API lacks, such as asymmetric padding, FP8, bool, wide integers or 2^31 elements",
                  what)};
}

}  // namespace cudnnxx::detail
