// Buckets are made when backward ends, so every rank sends the same ones in the same order whatever its graph was. In a
// compiled step a pass then moves each one up to where its last gradient is made.
#include "autograd/distributed/data_parallel.hpp"

#include <algorithm>

#include "autograd/creation.hpp"
#include "autograd/math.hpp"
#include "autograd/modes.hpp"
#include "core/tracing.hpp"
#include "distributed/communicator.hpp"
#include "grad/backward_observer.hpp"
#include "ops/elementwise/copy.hpp"
#include "ops/training/collective.hpp"

namespace autograd {
namespace detail {
namespace {

using distributed::ReduceOp;
using Flags = std::vector<std::uint8_t>;

/// The flags that any rank has set.
Flags set_anywhere(Flags flags, Timeout timeout) {
  if (world().size > 1) {
    mpi::run({.op = ReduceOp::max, .dtype = uint8, .count = std::ssize(flags), .data = flags.data()}, timeout);
  }
  return flags;
}

/// A parameter's room in a bucket. The next one starts at a multiple of 16 bytes, for the optimizer's loads.
std::int64_t padded_length(const Tensor& parameter) {
  const std::int64_t unit = 16 / element_size(parameter.dtype());
  return kernels::ceil_div(parameter.numel(), unit) * unit;
}

}  // namespace

class Reducer final : public BackwardObserver {
 public:
  Reducer(distributed::ProcessGroup group, Tensors parameters, double bucket_bytes)
      : group_(std::move(group)), parameters_(std::move(parameters)), bucket_bytes_(bucket_bytes) {}

  bool syncs = true;

  void backward_ended(const Leaves& reached) override {
    const auto is_reached = [&](const Tensor& parameter) { return reached.contains(parameter.impl().get()); };
    if (std::ranges::none_of(parameters_, is_reached) || !syncs) return;
    const NoGradGuard no_grad;
    const Flags used = find_used();
    buckets_.clear();
    // Gradients are made in about the reverse of the parameters' order.
    Tensors members;
    double bytes = 0;
    for (std::size_t i = parameters_.size(); i-- > 0;) {
      if (used[i] == 0) continue;
      const Tensor& parameter = parameters_[i];
      if (!members.empty() && (bytes >= bucket_bytes_ || parameter.dtype() != members[0].dtype())) {
        average(std::exchange(members, {}));
        bytes = 0;
      }
      members.push_back(parameter);
      bytes += static_cast<double>(parameter.numel() * element_size(parameter.dtype()));
    }
    if (!members.empty()) average(members);
  }

 private:
  /// Which parameters have a gradient on any rank. Only the hosts talk, so it does not wait for the GPU.
  [[nodiscard]] Flags find_used() const {
    Flags local;
    local.reserve(parameters_.size());
    for (const Tensor& parameter : parameters_) local.push_back(parameter.grad().defined() ? 1 : 0);
    const Timeout timeout = group_.impl()->timeout();
    group_.impl()->announce(fmt::format("the averaging of {} gradients", local.size()));
    Flags used = set_anywhere(local, timeout);
    repeat_in_replays([local, used, timeout] {
      require<Error>(set_anywhere(local, timeout) == used, "DataParallel",
                     "another rank has changed which parameters it uses since rank {} traced its step", world().rank);
    });
    return used;
  }

  /// Leaves each member's gradient a view of one averaged bucket.
  void average(const Tensors& members) {
    FillBucket fill;
    Tensors gradients;
    std::int64_t length = 0;
    for (const Tensor& parameter : members) {
      const Tensor gradient = parameter.grad();
      fill.parts.push_back({padded_length(parameter), gradient.defined()});
      length += padded_length(parameter);
      if (gradient.defined()) gradients.push_back(in_order(gradient, dense_like(layout_of(parameter))));
    }
    fill.bucket = dense({length}, members[0].dtype(), members[0].device());
    const Tensor& bucket = buckets_.emplace_back(apply_one(std::move(fill), gradients));
    group_.all_reduce(bucket, ReduceOp::avg);

    std::int64_t offset = 0;
    for (const Tensor& parameter : members) {
      Layout layout = dense_like(layout_of(parameter));
      layout.offset = offset;
      offset += padded_length(parameter);
      parameter.set_grad(make_tensor(bucket.impl()->storage, std::move(layout)));
    }
  }

  distributed::ProcessGroup group_;
  Tensors parameters_;
  double bucket_bytes_;
  /// Held so that a trace does not take them for temporaries, which its main lane would soon wait to have back.
  Tensors buckets_;
};

}  // namespace detail

namespace distributed {

using detail::require;

DataParallel::DataParallel(const nn::Module& model, const ProcessGroup& group, DataParallelOptions options)
    : group_(group),
      buffers_(model.named_buffers()),
      reducer_(std::make_shared<detail::Reducer>(group, model.parameters(), options.bucket_cap_mb * (1 << 20))) {
  constexpr std::string_view op = "DataParallel";
  require(options.bucket_cap_mb > 0, op, "expected a positive bucket_cap_mb, got {}", options.bucket_cap_mb);
  for (const auto& [name, parameter] : model.named_parameters()) {
    require(parameter.device() == group.device(), op, "expected '{}' on the group's device {}, got it on {}", name,
            group.device(), parameter.device());
    // Buckets hold elements in memory order, so that has to agree too.
    group.impl()->announce(fmt::format("the parameter '{}' with strides {}", name, parameter.strides()));
    group.broadcast(parameter);
  }
  broadcast_buffers();
  if (!group.impl()->is_idle_on(group.device())) detail::observe_backward(reducer_);
}

DataParallel::~DataParallel() { reducer_->syncs = false; }

Tensor DataParallel::mean(const Tensor& losses) const {
  if (group_.size() == 1) return losses.mean();
  const Tensor share = full({}, losses.numel(), {float64, losses.device()});
  group_.all_reduce(share, ReduceOp::avg);
  const DType wide = detail::compute_type(losses.dtype());
  return (losses.to(wide).sum() / share.to(wide)).to(losses.dtype());
}

void DataParallel::broadcast_buffers() const {
  for (const auto& [name, buffer] : buffers_) group_.broadcast(buffer);
}

DataParallel::NoSyncGuard::NoSyncGuard(const DataParallel& parallel)
    : reducer_(parallel.reducer_), previous_(reducer_->syncs) {
  reducer_->syncs = false;
}

DataParallel::NoSyncGuard::~NoSyncGuard() { reducer_->syncs = previous_; }

}  // namespace distributed
}  // namespace autograd
