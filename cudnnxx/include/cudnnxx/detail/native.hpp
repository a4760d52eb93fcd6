#pragma once

// The raw descriptors behind `native()`. They hold 32-bit sizes and have at least four dimensions, so a smaller
// rank is filled up with dimensions of size 1 and a tensor too large for them has none.

#include <cudnnxx/detail/layout.hpp>
#include <cudnnxx/detail/owner.hpp>

namespace cudnnxx::detail {

struct Convolution;

void destroy_native_filter(cudnnFilterDescriptor_t filter) noexcept;
void destroy_native_convolution(cudnnConvolutionDescriptor_t convolution) noexcept;

using NativeTensor = Owner<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;
using NativeFilter = Owner<cudnnFilterDescriptor_t, destroy_native_filter>;
using NativeConvolution = Owner<cudnnConvolutionDescriptor_t, destroy_native_convolution>;

/// Each gives null for what the classic API cannot describe.
[[nodiscard]] NativeTensor make_native_tensor(const Layout& layout);
[[nodiscard]] NativeFilter make_native_filter(const Layout& layout);
[[nodiscard]] NativeConvolution make_native_convolution(const Convolution& convolution, cudnnMathType_t math);

[[noreturn]] void throw_no_native(std::string_view what);

/// The raw descriptor, or `NotSupported` if `source` has none.
template <class Native, class Source>
[[nodiscard]] auto native_of(const Native& native, const Source& source) {
  if (!native) throw_no_native(source.to_string());
  return native.get();
}

}  // namespace cudnnxx::detail
