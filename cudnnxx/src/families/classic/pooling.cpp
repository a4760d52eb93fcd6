#include <fmt/ranges.h>

#include <algorithm>

#include <cudnnxx/operations/pooling.hpp>

#include "classic/operation.hpp"
#include "generator/windows.hpp"

namespace cudnnxx::detail {

using namespace operations;  // NOLINT(google-build-using-namespace): the vocabulary of every family

namespace {

constexpr std::array<Choice<cudnnPoolingMode_t>, 3> pooling_modes{{
    {"max pooling", CUDNN_POOLING_MAX},
    {"average pooling", CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING},
    {"average pooling without the padding", CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING},
}};

/// cuDNN has no 1-D pooling, so that gains a first dimension with this value.
std::vector<int> at_least_2d(const std::vector<std::int64_t>& values, int neutral) {
  if (values.size() == 1) return {neutral, static_cast<int>(values[0])};
  return {values.begin(), values.end()};
}

std::vector<std::int64_t> overhang_of(const Pooling& pooling) {
  std::vector<std::int64_t> overhang(pooling.window.size());
  for (std::size_t axis = 0; pooling.ceil_mode && axis < overhang.size(); ++axis) {
    overhang[axis] = generator::overhang_of(pooling.input.dims()[axis + 2], pooling.window[axis], pooling.stride[axis],
                                            pooling.padding[axis], pooling.padding[axis]);
  }
  return overhang;
}

/// cuDNN pools as many windows as the output has, but takes all that is outside the input for padding.
cudnnPoolingMode_t native_mode(const Pooling& pooling) {
  if (pooling.mode != PoolingMode::average || std::ranges::max(overhang_of(pooling)) == 0) {
    return entry(pooling_modes, pooling.mode).native;
  }
  if (std::ranges::max(pooling.padding) == 0) return CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
  throw NotSupported{pooling.to_string() + ": cuDNN would count what passes the padding too; use graph::average_pool"};
}

Kernel kernel_for(const Pooling& pooling, Pass pass, cudnnPoolingMode_t mode) {
  const auto native = create(cudnnCreatePoolingDescriptor, cudnnDestroyPoolingDescriptor);
  const std::vector window = at_least_2d(pooling.window, 1);
  check(cudnnSetPoolingNdDescriptor(native.get(), mode, CUDNN_PROPAGATE_NAN, static_cast<int>(window.size()),
                                    window.data(), at_least_2d(pooling.padding, 0).data(),
                                    at_least_2d(pooling.stride, 1).data()),
        "describing pooling");
  return {.call = [native, pass](const Arguments& a) {
    enum : std::size_t { x, y, dy, dx };
    if (pass == Pass::forward) {
      return cudnnPoolingForward(a.handle, native.get(), a.alpha, a.tensor[x], a.data[x], a.beta, a.tensor[y],
                                 a.data[y]);
    }
    return cudnnPoolingBackward(a.handle, native.get(), a.alpha, a.tensor[y], a.data[y], a.tensor[dy], a.data[dy],
                                a.tensor[x], a.data[x], a.beta, a.tensor[dx], a.data[dx]);
  }};
}

Formula formula_for(const Pooling& pooling, Pass pass) {
  // That gradient finds y in x, and in a check they do not belong together.
  if (pooling.mode == PoolingMode::max && pass == Pass::backward) return nullptr;
  return [&pooling, pass](const std::vector<Term>& operands) {
    const cudnnDataType_t type = compute_type(pooling.input.type());
    const auto wide = [&](const Layout& layout) { return packed(type, output_order(layout), dims_of(layout)); };
    const generator::Pooling windows{pooling.window,      pooling.stride,         pooling.padding,
                                     wide(pooling.input), wide(pooling.output()), overhang_of(pooling)};
    const bool counts_padding = pooling.mode == PoolingMode::average;
    if (pass == Pass::backward) return windows.average_backward(operands[2], counts_padding);
    const Term x = convert(type, operands[0]);
    return pooling.mode == PoolingMode::max ? windows.maximum(x) : windows.average(x, counts_padding);
  };
}

}  // namespace

void Pooling::validate() const {
  entry(pooling_modes, mode);
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    require_int("pooling's window", window[axis], 1);
    require_int("pooling's stride", stride[axis], 1);
    require(padding[axis] >= 0 && padding[axis] < window[axis],
            "pooling's padding must be at least 0 and smaller than the window {}, but it is {}", window, padding);
    require(window[axis] - 2 * padding[axis] <= input.dims()[axis + 2],
            "pooling's window {} is larger than the input {} with padding {}", window, input.dims(), padding);
  }
}

Layout Pooling::output() const {
  std::vector dims = dims_of(input);
  const std::vector overhang = overhang_of(*this);
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    dims[axis + 2] = (dims[axis + 2] - window[axis] + 2 * padding[axis] + overhang[axis]) / stride[axis] + 1;
  }
  return packed(input.type(), output_order(input), dims);
}

std::string Pooling::to_string() const {
  return fmt::format("{} of {}, window {}, stride {}, padding {}{}", entry(pooling_modes, mode).name, input.to_string(),
                     window, stride, padding, ceil_mode ? ", ceil mode" : "");
}

SharedPlan Pooling::plan(HandleView handle, Pass pass, const Policy& policy, Blending blend) const {
  std::vector kernels{kernel_for(*this, pass, native_mode(*this))};
  if (mode == PoolingMode::max && pass == Pass::backward) {
    kernels.front().numerics.nondeterministic = true;
    kernels.emplace_back(kernel_for(*this, pass, CUDNN_POOLING_MAX_DETERMINISTIC)).name = "deterministic";
  }
  return operations::plan(handle,
                          {.description = describe(pass, to_string()),
                           .slots = unary_slots(pass, input, output()),
                           .kernels = std::move(kernels),
                           .blend = blend,
                           .formula = formula_for(*this, pass)},
                          policy);
}

}  // namespace cudnnxx::detail
