#pragma once

// Runs each engine of a plan, with and without blending, and compares what it writes with a reference.

#include "reference.hpp"
#include "support/test.hpp"

#define FLOATING_TYPES cx::half, cx::bfloat16, float, double

namespace testing {

using cx::detail::Layout;
using cx::detail::layout_of;

/// A tensor on the GPU, at an address that is no better aligned than its layout promises.
class OnGpu {
 public:
  OnGpu(const Layout& layout, const HostTensor& values);
  /// Full of NaN.
  explicit OnGpu(const Layout& layout);

  template <class T>
  [[nodiscard]] cx::DeviceSpan<T> as() const {
    return cx::DeviceSpan<T>{reinterpret_cast<T*>(const_cast<std::byte*>(buffer_.data()) + offset_), layout_.size()};
  }

  /// Checks too that the gaps between the elements are untouched.
  [[nodiscard]] HostTensor values() const;

  /// Floating values within `slack` times their type's tolerance; integers the nearest that their type has.
  void expect(const std::string& name, const HostTensor& expected, double slack = 1) const;

 private:
  Layout layout_;
  std::size_t offset_;
  cx::DeviceBuffer<std::byte> buffer_;
};

/// A row-major layout.
template <class T>
Layout plain(const Shape& dims) {
  return {cx::data_type_of<T>, cx::Order::channels_first, dims, cx::Alignment{}};
}

HostTensor random_for(const Layout& layout, double low = -1, double high = 1);

/// Values below 1 in magnitude that every type holds exactly. Any 251 in a row differ, in magnitude too.
HostTensor distinct_for(const Layout& layout);

/// Calls `attempt` with policies that leave out one more engine each time, until none is left. It returns the plan
/// that it made. There must be at least one.
void for_each_engine(const std::function<cx::Plan(const cx::Policy&)>& attempt, cx::Policy policy = {});

struct Expected {
  std::string name;
  Layout layout;
  HostTensor values;
};

using Outputs = std::vector<OnGpu>;
using Attempt = std::function<cx::Plan(const cx::Policy&, cx::detail::Blending, const Outputs&)>;

/// Checks each engine with no blend, into memory full of NaN, and then with one, into random values.
void check_blended(const std::vector<Expected>& expected, const Attempt& attempt);

template <class T>
cx::Blend<T> typed(cx::detail::Blending blend) {
  return {static_cast<cx::Scalar<T>>(blend.alpha), static_cast<cx::Scalar<T>>(blend.beta)};
}

template <class Plan>
cx::Plan ran(const Plan& plan, const typename Plan::Operands& operands) {
  gpu().run(plan, operands);
  return static_cast<const cx::Plan&>(plan);
}

/// Calls `body` with a [2, 6, 5, 4] tensor in each kind of layout.
template <class T, class Body>
void for_each_layout(Body body) {
  using Strided = cx::TensorDescriptor<T, cx::Strided<4>>;
  body(cx::TensorDescriptor<T, cx::NCHW>{{2, 6, 5, 4}});
  body(cx::TensorDescriptor<T, cx::NHWC>{{2, 6, 5, 4}});
  body(Strided{{2, 6, 5, 4}, {400, 62, 11, 2}});
  body(Strided{{2, 6, 5, 4}, {1, 8, 48, 2}});
  body(Strided{{2, 6, 5, 4}, {120, 1, 24, 6}, cx::Alignment{sizeof(T)}});
  body(Strided{{2, 6, 5, 4}, {169, 1, 29, 7}});
}

/// Checks both passes of an operation from x to y.
template <class Descriptor>
void check_passes(const Descriptor& descriptor, const Layout& input, const Layout& output,
                  const reference::Function& function, const HostTensor& x) {
  using T = typename Descriptor::ElementType;
  INFO(descriptor.to_string());
  const HostTensor y = reference::evaluate(function, {x})[0];
  const OnGpu x_gpu{input, x};
  check_blended({{"y", output, y}}, [&](const cx::Policy& policy, cx::detail::Blending blend, const Outputs& out) {
    return ran(cx::plan_forward(gpu().handle, descriptor, policy, typed<T>(blend)), {x_gpu.as<T>(), out[0].as<T>()});
  });
  if constexpr (cx::Floating<T>) {
    const HostTensor dy = random_for(output);
    const OnGpu y_gpu{output, y};
    const OnGpu dy_gpu{output, dy};
    check_blended({{"dx", input, reference::gradients(function, {x}, {dy})[0]}},
                  [&](const cx::Policy& policy, cx::detail::Blending blend, const Outputs& out) {
                    const auto plan = cx::plan_backward(gpu().handle, descriptor, policy, typed<T>(blend));
                    if constexpr (requires(typename Descriptor::BackwardOperands operands) { operands.x; }) {
                      return ran(plan,
                                 {.x = x_gpu.as<T>(), .y = y_gpu.as<T>(), .dy = dy_gpu.as<T>(), .dx = out[0].as<T>()});
                    } else {
                      return ran(plan, {.y = y_gpu.as<T>(), .dy = dy_gpu.as<T>(), .dx = out[0].as<T>()});
                    }
                  });
  }
}

}  // namespace testing
