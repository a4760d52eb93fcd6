// Softmax and local response normalisation.

#include <algorithm>
#include <cmath>

#include <cudnnxx/operations/lrn.hpp>
#include <cudnnxx/operations/softmax.hpp>

#include "classic/operation.hpp"

namespace cudnnxx::detail {

using namespace operations;  // NOLINT(google-build-using-namespace): the vocabulary of every family

namespace {

constexpr std::array<Choice<cudnnSoftmaxAlgorithm_t>, 3> softmax_modes{{
    {"softmax", CUDNN_SOFTMAX_ACCURATE},
    {"fast softmax", CUDNN_SOFTMAX_FAST},
    {"log-softmax", CUDNN_SOFTMAX_LOG},
}};

/// The same memory with the softmax's axes as its channels.
Layout with_axes_as_channels(const Layout& layout, const SoftmaxOptions& options) {
  const auto count = static_cast<std::int64_t>(layout.count());
  std::int64_t channels = 1;
  std::int64_t inner = count;
  std::int64_t reach = 0;
  for (int axis = options.axis; axis < options.axis + options.axis_count; ++axis) {
    if (layout.dim(axis) == 1) continue;
    channels *= layout.dim(axis);
    inner = std::min(inner, layout.strides()[axis]);
    reach = std::max(reach, layout.strides()[axis] * layout.dim(axis));
  }
  if (!is_dense(layout) || (channels > 1 && reach != inner * channels)) {
    throw NotSupported{"needs another layout"};
  }
  return packed(layout.type(), Order::channels_first, {count / channels / inner, channels, inner, 1});
}

/// From x, or from y and dy.
Term softmax_of(const SoftmaxOptions& options, Pass pass, const std::vector<Term>& operands) {
  using generator::arithmetic, generator::Fold;
  const Term& first = operands[0];
  generator::Extents dims = first->dims;
  std::fill_n(dims.begin() + options.axis, options.axis_count, 1);
  const auto sum = [&](const Term& x) { return reduce(Fold::sum, x, dims); };
  const auto exponential = [](const Term& x) { return arithmetic("exp(a)", {x}); };
  const bool is_log = options.mode == SoftmaxMode::log;
  if (pass == Pass::backward) {
    const Term& dy = operands[1];
    return is_log ? dy - exponential(first) * sum(dy) : first * (dy - sum(first * dy));
  }
  const Term shifted = first - reduce(Fold::max, first, dims);
  const Term total = sum(exponential(shifted));
  return is_log ? shifted - arithmetic("log(a)", {total}) : arithmetic("a / b", {exponential(shifted), total});
}

}  // namespace

void Softmax::validate() const {
  entry(softmax_modes, options.mode);
  require(options.axis >= 0 && options.axis_count >= 1 && options.axis_count <= data.rank() - options.axis,
          "softmax over {} axes from axis {} does not fit a tensor of rank {}", options.axis_count, options.axis,
          data.rank());
}

std::string Softmax::to_string() const {
  const std::string last = options.axis_count > 1 ? fmt::format(" to {}", options.axis + options.axis_count - 1) : "";
  return fmt::format("{} of {} over axis {}{}", entry(softmax_modes, options.mode).name, data.to_string(), options.axis,
                     last);
}

SharedPlan Softmax::plan(HandleView handle, Pass pass, const Policy& policy, Blending blend) const {
  const auto call = [pass, algorithm = entry(softmax_modes, options.mode).native](const Arguments& a) {
    constexpr auto mode = CUDNN_SOFTMAX_MODE_CHANNEL;
    const cudnnTensorDescriptor_t all = a.tensor[0];
    if (pass == Pass::forward) {
      enum : std::size_t { x, y };
      return cudnnSoftmaxForward(a.handle, algorithm, mode, a.alpha, all, a.data[x], a.beta, all, a.data[y]);
    }
    enum : std::size_t { y, dy, dx };
    return cudnnSoftmaxBackward(a.handle, algorithm, mode, a.alpha, all, a.data[y], all, a.data[dy], a.beta, all,
                                a.data[dx]);
  };
  std::vector slots = unary_slots(pass, data, data);
  if (pass == Pass::backward) slots.erase(slots.begin());
  const bool may_overflow = pass == Pass::forward && options.mode == SoftmaxMode::fast;
  return operations::plan(handle,
                          {.description = describe(pass, to_string()),
                           .slots = std::move(slots),
                           .kernels = {{.call = call}},
                           .view = [this](const Layout& layout) { return with_axes_as_channels(layout, options); },
                           .blend = blend,
                           .formula = may_overflow ? Formula{} : std::bind_front(softmax_of, options, pass)},
                          policy);
}

void Lrn::validate() const {
  require(options.size >= CUDNN_LRN_MIN_N && options.size <= CUDNN_LRN_MAX_N,
          "LRN's size must be from {} to {}, but it is {}", CUDNN_LRN_MIN_N, CUDNN_LRN_MAX_N, options.size);
  const auto at_least = [&](std::string_view name, double value, double least) {
    require(std::isfinite(value) && value >= least, "LRN's {} must be finite and at least {}, but it is {}", name,
            least, value);
  };
  at_least("alpha", options.alpha, 0);
  at_least("beta", options.beta, CUDNN_LRN_MIN_BETA);
  at_least("k", options.k, CUDNN_LRN_MIN_K);
}

std::string Lrn::to_string() const {
  return fmt::format("LRN (size {}, alpha {}, beta {}, k {}) of {}", options.size, options.alpha, options.beta,
                     options.k, data.to_string());
}

SharedPlan Lrn::plan(HandleView handle, Pass pass, const Policy& policy, Blending blend) const {
  const auto native = create(cudnnCreateLRNDescriptor, cudnnDestroyLRNDescriptor);
  check(cudnnSetLRNDescriptor(native.get(), options.size, options.alpha, options.beta, options.k), "describing LRN");
  const auto call = [native, pass](const Arguments& a) {
    enum : std::size_t { x, y, dy, dx };
    constexpr auto mode = CUDNN_LRN_CROSS_CHANNEL_DIM1;
    const cudnnTensorDescriptor_t all = a.tensor[x];
    if (pass == Pass::forward) {
      return cudnnLRNCrossChannelForward(a.handle, native.get(), mode, a.alpha, all, a.data[x], a.beta, all, a.data[y]);
    }
    return cudnnLRNCrossChannelBackward(a.handle, native.get(), mode, a.alpha, all, a.data[y], all, a.data[dy], all,
                                        a.data[x], a.beta, all, a.data[dx]);
  };
  return operations::plan(handle,
                          {.description = describe(pass, to_string()),
                           .slots = unary_slots(pass, data, data),
                           .kernels = {{.call = call}},
                           .blend = blend},
                          policy);
}

}  // namespace cudnnxx::detail
