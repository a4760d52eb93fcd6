#include "families/classic/arithmetic.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include <cudnnxx/operations/elementwise.hpp>

#include "classic/arguments.hpp"

namespace cudnnxx::detail {

using namespace operations;  // NOLINT(google-build-using-namespace): the vocabulary of every family

namespace {

constexpr std::array<Choice<cudnnOpTensorOp_t>, 2> unary_ops{{
    {"square root", CUDNN_OP_TENSOR_SQRT},
    {"complement", CUDNN_OP_TENSOR_NOT},
}};

constexpr std::array<Choice<cudnnOpTensorOp_t>, 4> binary_ops{{
    {"sum", CUDNN_OP_TENSOR_ADD},
    {"product", CUDNN_OP_TENSOR_MUL},
    {"min", CUDNN_OP_TENSOR_MIN},
    {"max", CUDNN_OP_TENSOR_MAX},
}};

void require_broadcast(const Layout& from, const Layout& to) {
  require(std::ranges::equal(from.dims(), to.dims(), [](auto a, auto b) { return a == b || a == 1; }),
          "{} cannot be repeated to fill {}: each dimension must be the same, or 1", from.dims(), to.dims());
}

SharedPlan plan_in_place(HandleView handle, std::string_view name, const Layout& y, decltype(&cudnnSetTensor) function,
                         const Policy& policy) {
  const auto call = [function](const Arguments& a) { return function(a.handle, a.tensor[0], a.data[0], a.data[1]); };
  return plan(handle,
              {.description = fmt::format("{} {}", name, y.to_string()),
               .slots = {{"y", y, Use::write}, {"value", row(1, compute_type(y.type())), Use::host_scalar, 1}},
               .kernels = {{.call = call}},
               .view = flat_if_dense,
               .copies = std::nullopt},
              policy);
}

}  // namespace

Kernel operations::elementwise_kernel(cudnnOpTensorOp_t op, cudnnDataType_t type, Scaled first, Scaled second,
                                      std::size_t result) {
  const auto native = create(cudnnCreateOpTensorDescriptor, cudnnDestroyOpTensorDescriptor);
  check(cudnnSetOpTensorDescriptor(native.get(), op, compute_type(type), CUDNN_PROPAGATE_NAN),
        "describing an elementwise operation");
  return {.call = [=](const Arguments& a) {
    // cuDNN overwrites only its first input, and every operation is commutative.
    const auto [p, q] = a.data[second.slot] == a.data[result] ? std::pair{second, first} : std::pair{first, second};
    const Factors scales{type, {p.scale, q.scale}};
    return cudnnOpTensor(a.handle, native.get(), scales.alpha(), a.tensor[p.slot], a.data[p.slot], scales.beta(),
                         a.tensor[q.slot], a.data[q.slot], a.beta, a.tensor[result], a.data[result]);
  }};
}

SharedPlan plan_unary(HandleView handle, UnaryOp op, const Layout& data, const Policy& policy, Blending blend) {
  const auto& [name, native] = entry(unary_ops, op);
  return plan(handle,
              {.description = fmt::format("{} of {}", name, data.to_string()),
               .slots = unary_slots(Pass::forward, data, data, Use::write_in_place),
               .kernels = {elementwise_kernel(native, data.type(), {0}, {0}, 1)},
               .view = flat_if_dense,
               .blend = blend,
               .kernels_blend = blend.alpha == 1},
              policy);
}

SharedPlan plan_binary(HandleView handle, const BinaryOptions& options, const Layout& a, const Layout& b,
                       const Policy& policy, Blending blend) {
  require_broadcast(b, a);
  const auto& [name, native] = entry(binary_ops, options.op);
  return plan(handle,
              {.description = fmt::format("{} of {} * {} and {} * {}", name, options.a_scale, a.to_string(),
                                          options.b_scale, b.to_string()),
               .slots = {{"a", a}, {"b", b}, {"y", a, Use::write_in_place}},
               .kernels = {elementwise_kernel(native, a.type(), {0, options.a_scale}, {1, options.b_scale}, 2)},
               .view = a == b ? flat_if_dense : at_least_4d,
               .blend = blend,
               .kernels_blend = blend.alpha == 1},
              policy);
}

SharedPlan plan_add(HandleView handle, const Layout& x, const Layout& y, const Policy& policy, Blending blend) {
  require_broadcast(x, y);
  const auto call = [](const Arguments& a) {
    return cudnnAddTensor(a.handle, a.alpha, a.tensor[0], a.data[0], a.beta, a.tensor[1], a.data[1]);
  };
  return plan(handle,
              {.description = fmt::format("add {} to {}", x.to_string(), y.to_string()),
               .slots = unary_slots(Pass::forward, x, y),
               .kernels = {{.call = call}},
               .blend = blend},
              policy);
}

SharedPlan plan_set(HandleView handle, const Layout& y, const Policy& policy) {
  return plan_in_place(handle, "set", y, cudnnSetTensor, policy);
}

SharedPlan plan_scale(HandleView handle, const Layout& y, const Policy& policy) {
  return plan_in_place(handle, "scale", y, cudnnScaleTensor, policy);
}

}  // namespace cudnnxx::detail
