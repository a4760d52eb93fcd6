#include "autograd/distributed/process_group.hpp"

#include <algorithm>

#include "autograd/creation.hpp"
#include "autograd/modes.hpp"
#include "core/tracing.hpp"
#include "distributed/communicator.hpp"
#include "ops/training/collective.hpp"

namespace autograd {

using distributed::Backend;
using distributed::ReduceOp;

namespace detail {
namespace {

Device device_of_local_rank() {
  const int local_rank = world().local_rank;
  return cuda::is_available() ? Device::cuda(local_rank % cuda::device_count()) : Device::cpu();
}

std::string describe(const Collective& op, const Tensor& tensor) {
  constexpr std::array names{"sum", "avg", "product", "min", "max"};
  std::string argument;
  if (op.exchange.kind == Exchange::Kind::all_reduce) argument = names[static_cast<std::size_t>(op.exchange.op)];
  if (op.exchange.kind == Exchange::Kind::broadcast) argument = std::to_string(op.exchange.root);
  return fmt::format("{}({}) of {} {} on {}", op.name(), argument, tensor.dtype(), tensor.shape(),
                     tensor.device().is_cuda() ? "a GPU" : "the CPU");
}

}  // namespace

Communicator::Communicator(const distributed::ProcessGroupOptions& options)
    : device_(options.device ? *options.device : device_of_local_rank()), timeout_(options.timeout) {
  constexpr std::string_view op = "ProcessGroup";
  require(timeout_.count() > 0, op, "expected a positive timeout, got {} ms", timeout_.count());
  require(device_.is_cuda() || options.backend != Backend::nccl, op, "NCCL needs a GPU, got {}", device_);
  const bool wants_nccl = options.backend ? options.backend == Backend::nccl
                                          : device_.is_cuda() && distributed::is_nccl_available() && world().size > 1;
  agree(fmt::format("the making of a group for {}", wants_nccl          ? "NCCL"
                                                    : device_.is_cuda() ? "GPUs"
                                                                        : "CPUs"),
        timeout_);
  cpu_ = {std::make_shared<HostTransport>(Device::cpu(), timeout_), zeros({})};
  if (device_.is_cpu()) return;

  gpu_ = {std::make_shared<HostTransport>(device_, timeout_), zeros({}, {.device = device_})};
  if (wants_nccl && has_own_gpus()) {
    backend_ = Backend::nccl;
    gpu_.transport = nccl::connect(world(), device_, *cpu_.transport);
  }
  require(backend_ == options.backend.value_or(backend_), op,
          "NCCL needs a GPU for each rank, but two ranks share one");
}

bool Communicator::has_own_gpus() const {
  if (world().size == 1) return true;
  auto mine = nccl::identity(device_);
  std::vector<decltype(mine)> all(world().size);
  cpu_.transport->run({.kind = Exchange::Kind::all_gather,
                       .dtype = uint8,
                       .count = sizeof(mine),
                       .data = &mine,
                       .gathered = all.data()});
  std::ranges::sort(all);
  return std::ranges::adjacent_find(all) == all.end();
}

bool Communicator::is_idle_on(Device device) const {
  return world().size == 1 && (device.is_cpu() || backend_ == Backend::mpi);
}

void Communicator::announce(const std::string& intention) const {
  // A compiled step announces all of its collectives before it runs any, so no rank can do them eagerly.
  const auto say = [text = is_recording() ? intention + " in a compiled step" : intention, timeout = timeout_] {
    agree(text, timeout);
  };
  say();
  repeat_in_replays(say);
}

Tensor Communicator::apply(const Exchange& exchange, const Tensor& tensor) const {
  const Route& route = tensor.device().is_cpu() ? cpu_ : gpu_;
  Collective op;
  op.exchange = exchange;
  op.ranks = world().size;
  op.transport = route.transport;
  op.timeout = timeout_;
  op.agree_on_least = [](const std::string& intention, std::span<std::int64_t> numbers, Timeout timeout) {
    agree(intention, timeout);
    mpi::run({.op = distributed::ReduceOp::min, .dtype = int64, .count = std::ssize(numbers), .data = numbers.data()},
             timeout);
  };
  const bool gathers = exchange.kind == Exchange::Kind::all_gather;
  require(tensor.device().is_cpu() || tensor.device() == device_, op.name(),
          "expected a tensor on the CPU or on the group's device {}, got one on {}", device_, tensor.device());
  require(gathers || !layout_of(tensor).is_expanded(), op.name(),
          "several elements of an expanded tensor share one address; clone it");
  const NoGradGuard no_grad;
  if (is_idle_on(tensor.device())) return gathers ? tensor.unsqueeze(0).clone() : tensor;

  announce(describe(op, tensor));
  const Tensor packed = tensor.contiguous();
  Tensor result = apply_one(std::move(op), {packed, route.token});
  if (gathers) return result;
  return packed.impl() == tensor.impl() ? tensor : tensor.copy_(packed);
}

}  // namespace detail

namespace distributed {

using detail::Exchange;
using detail::require;
using detail::world;

ProcessGroup::ProcessGroup(const ProcessGroupOptions& options)
    : communicator_(std::make_shared<detail::Communicator>(options)) {}

int ProcessGroup::rank() const { return world().rank; }
int ProcessGroup::size() const { return world().size; }
int ProcessGroup::local_rank() const { return world().local_rank; }
Device ProcessGroup::device() const { return communicator_->device(); }
Backend ProcessGroup::backend() const { return communicator_->backend(); }

void ProcessGroup::all_reduce(const Tensor& tensor, ReduceOp op) const {
  require(op != ReduceOp::avg || is_floating_point(tensor.dtype()), "all_reduce",
          "expected a floating-point tensor to average, got {}", tensor.dtype());
  if (tensor.dtype() == boolean) op = op == ReduceOp::sum || op == ReduceOp::max ? ReduceOp::max : ReduceOp::min;
  communicator_->apply({.kind = Exchange::Kind::all_reduce, .op = op}, tensor);
}

void ProcessGroup::broadcast(const Tensor& tensor, int src) const {
  require(src >= 0 && src < size(), "broadcast", "expected a source rank in [0, {}), got {}", size(), src);
  communicator_->apply({.kind = Exchange::Kind::broadcast, .root = src}, tensor);
}

Tensor ProcessGroup::all_gather(const Tensor& tensor) const {
  return communicator_->apply({.kind = Exchange::Kind::all_gather}, tensor);
}

void ProcessGroup::barrier() const {
  const detail::Eagerly eagerly;
  cuda::synchronize(device());
  communicator_->announce("barrier()");
}

}  // namespace distributed
}  // namespace autograd
