#include <algorithm>

#include <cudnnxx/operations/ctc_loss.hpp>

#include "classic/operation.hpp"
#include "families/operations/ctc_steps.hpp"

namespace cudnnxx::detail {

using namespace operations;  // NOLINT(google-build-using-namespace): the vocabulary of every family

namespace {

Kernel kernel_for(const CtcLoss& ctc, cudnnCTCLossAlgo_t algorithm) {
  const CtcLossOptions& options = ctc.options;
  const auto scores = tensor_3d(ctc.type, {options.steps, options.batch, options.classes});
  // With a small bound, cuDNN's kernel writes past its shared memory.
  const int label_bound = std::max(static_cast<int>(options.max_label_length), 255);
  const auto native = create(cudnnCreateCTCLossDescriptor, cudnnDestroyCTCLossDescriptor);
  check(cudnnSetCTCLossDescriptor_v9(native.get(), ctc.type, CUDNN_LOSS_NORMALIZATION_SOFTMAX,
                                     CUDNN_CTC_ZERO_OOB_GRADIENTS, label_bound),
        "describing the CTC loss");

  const std::size_t gradient_bytes = options.steps * options.batch * options.classes * size_of(ctc.type);
  const auto call = [=](const Arguments& a) {
    enum : std::size_t { x, labels, label_lengths, input_lengths, loss, dx };
    const auto ints = [&](std::size_t slot) { return static_cast<const int*>(a.data[slot]); };
    // cuDNN does not write the gradient past a sample's steps.
    if (a.data[dx] != nullptr) zero(a, dx, gradient_bytes);
    return cudnnCTCLoss_v8(a.handle, algorithm, native.get(), scores.get(), a.data[x], ints(labels),
                           ints(label_lengths), ints(input_lengths), a.data[loss],
                           a.data[dx] != nullptr ? scores.get() : nullptr, a.data[dx], a.workspace_size, a.workspace);
  };
  const auto size_workspace = [=](const Arguments& a, std::size_t* bytes) {
    return cudnnGetCTCLossWorkspaceSize_v8(a.handle, algorithm, native.get(), scores.get(), scores.get(), bytes);
  };
  const bool deterministic = algorithm == CUDNN_CTC_LOSS_ALGO_DETERMINISTIC;
  return {deterministic ? "deterministic" : "cudnn", {.nondeterministic = !deterministic}, call, size_workspace};
}

}  // namespace

void CtcLoss::validate() const {
  require_int("the CTC loss's steps", options.steps, 1);
  require_int("the CTC loss's batch", options.batch, 1);
  require_int("the CTC loss's classes", options.classes, 2);
  require_int("the CTC loss's max_label_length", options.max_label_length, 1);
}

void CtcLoss::check_targets(const CtcTargets& targets) const {
  const auto& [labels, label_lengths, input_lengths] = targets;
  require(std::ssize(label_lengths) == options.batch && std::ssize(input_lengths) == options.batch,
          "the batch has {} samples, but there are {} label lengths and {} input lengths", options.batch,
          label_lengths.size(), input_lengths.size());
  std::size_t next = 0;
  for (std::size_t sample = 0; sample < label_lengths.size(); ++sample) {
    const auto within = [&](std::string_view name, std::int64_t value, std::int64_t least, std::int64_t most) {
      require(value >= least && value <= most, "sample {} has {} {}, but it must be from {} to {}", sample, name, value,
              least, most);
    };
    within("input length", input_lengths[sample], 0, options.steps);
    within("label length", label_lengths[sample], 0, options.max_label_length);
    const std::size_t end = next + label_lengths[sample];
    require(end <= labels.size(), "sample {}'s labels end at {}, but there are only {}", sample, end, labels.size());
    for (; next < end; ++next) within("label", labels[next], 1, options.classes - 1);
  }
}

std::string CtcLoss::to_string() const {
  return fmt::format("CTC loss of {} [{}, {}, {}], up to {} labels", name_of(type), options.steps, options.batch,
                     options.classes, options.max_label_length);
}

SharedPlan CtcLoss::plan(HandleView handle, const Policy& policy) const {
  const Layout scores = packed(type, Order::channels_first, {options.steps, options.batch, options.classes});
  const Layout lengths = row(options.batch, CUDNN_DATA_INT32);
  std::vector<Slot> slots{{"x", scores, Use::read, 1 / static_cast<double>(options.classes)},
                          {"labels", row(options.batch * options.max_label_length, CUDNN_DATA_INT32), Use::read, 1},
                          {"label_lengths", lengths, Use::read, std::min(options.max_label_length, options.steps / 2)},
                          {"input_lengths", lengths, Use::read, options.steps},
                          {"loss", row(options.batch, type), Use::write},
                          {"dx", scores, Use::write}};
  return operations::plan(handle,
                          {.description = to_string(),
                           .slots = std::move(slots),
                           .kernels = {kernel_for(*this, CUDNN_CTC_LOSS_ALGO_DETERMINISTIC),
                                       kernel_for(*this, CUDNN_CTC_LOSS_ALGO_NON_DETERMINISTIC)},
                           .view = nullptr,
                           .copies = std::nullopt,
                           .complete = std::bind_front(with_ctc_steps, *this)},
                          policy);
}

}  // namespace cudnnxx::detail
