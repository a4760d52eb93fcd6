// The one place where a run-time element type becomes one of cudnnxx's static ones.
#pragma once

#include <cudnnxx/element.hpp>
#include <cudnnxx/tensor.hpp>

#include "base/types.hpp"
#include "device/calls.hpp"
#include "device/gpu/context.hpp"

namespace autograd::detail::gpu {

/// Returns `body(T{})` for a floating-point `dtype`.
template <class Body>
auto with_element_type(DType dtype, const Body& body) {
#define AUTOGRAD_ROW(row, name, stored, cudnn, ...) \
  if (dtype == (row)) return body(std::type_identity_t<cudnn>{});
  AUTOGRAD_REAL_TYPES(AUTOGRAD_ROW)
#undef AUTOGRAD_ROW
  fail("cuDNN", "expected a floating-point type, got {}", dtype);
}

/// Depth is folded into height.
template <class T>
cx::TensorDescriptor<T, cx::NHWC> describe_images(const Images& images) {
  return cx::TensorDescriptor<T, cx::NHWC>{{.n = images.n, .c = images.c, .h = images.d * images.h, .w = images.w}};
}

template <class T>
cx::DeviceSpan<T> span_of(void* data, std::int64_t count) {
  return cx::DeviceSpan<T>{static_cast<T*>(data), static_cast<std::size_t>(count)};
}

template <class T>
cx::DeviceSpan<const T> span_of(const void* data, std::int64_t count) {
  return cx::DeviceSpan<const T>{static_cast<const T*>(data), static_cast<std::size_t>(count)};
}

/// Runs `call` with the plan that `plan(context, T{})` makes for its problem.
template <class Call, class Plan>
void run_typed(Device device, const Call& call, const Plan& plan) {
  Context& context = Context::of(device);
  context.use([&] {
    context.run_planned(call, [&] {
      return with_element_type(call.problem.dtype, [&](auto tag) -> Runner<Call> { return plan(context, tag); });
    });
  });
}

}  // namespace autograd::detail::gpu
