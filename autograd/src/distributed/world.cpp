#include "distributed/world.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <vector>

#include "base/check.hpp"
#include "base/layout.hpp"
#include "device/gpu.hpp"

namespace autograd::detail {
namespace {

using distributed::ReduceOp;

/// The number of processes, by the word of Open MPI's mpirun, MPICH's, or srun.
long launched_size() {
  for (const char* const name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* const value = std::getenv(name)) return std::strtol(value, nullptr, 10);
  }
  return 1;
}

/// Empty if every rank has the same intention, and else what two of them differ in.
std::string disagreement(const std::string& intention, Timeout timeout) {
  // The greatest of a number and of its negation are each other's negation only if all ranks gave the same.
  const auto hash = static_cast<std::int64_t>(std::hash<std::string>{}(intention) >> 1U);
  std::array extremes{hash, -hash};
  mpi::run({.op = ReduceOp::max, .dtype = int64, .count = 2, .data = extremes.data()}, timeout);
  if (extremes[0] == -extremes[1]) return {};

  struct Said {
    std::int64_t hash;
    std::array<char, 248> text;
  };
  Said mine{hash, {}};
  intention.copy(mine.text.data(), mine.text.size() - 1);
  std::vector<Said> all(world().size);
  mpi::run({.kind = Exchange::Kind::all_gather,
            .dtype = uint8,
            .count = sizeof(Said),
            .data = &mine,
            .gathered = all.data()},
           timeout);
  const auto other = std::ranges::find_if(all, [&](const Said& said) { return said.hash != all[0].hash; });
  return fmt::format("rank 0 is at {}, but rank {} is at {}", all[0].text.data(), other - all.begin(),
                     other->text.data());
}

/// A process that fails leaves MPI unfinished, for which the launcher ends the job. One that succeeds answers each
/// collective of the others with its exit, until they exit too.
void leave(int status, void* /*unused*/) {
  if (status != 0) return;
  try {
    while (!disagreement("its exit", Timeout::max()).empty()) {
    }
    mpi::finish();
  } catch (const Error& error) {
    fmt::print(stderr, "{}\n", error.what());
  }
}

World join() {
  if (mpi::is_started()) return mpi::join();
  const long launched = launched_size();
  if (launched <= 1) return {};
  const World joined = mpi::join();
  require<Error>(
      joined.size == launched, "ProcessGroup",
      "{} processes were started, but MPI has joined {}; use the mpirun of the MPI that this was built with, "
      "or srun --mpi=pmix",
      launched, joined.size);
  on_exit(leave, nullptr);
  return joined;
}

}  // namespace

const World& world() {
  static const World joined = join();
  return joined;
}

void agree(const std::string& intention, Timeout timeout) {
  if (world().size == 1) return;
  const std::string difference = disagreement(intention, timeout);
  require<Error>(difference.empty(), "ProcessGroup", "the ranks have gone different ways: {}", difference);
}

void HostTransport::run(const Exchange& exchange) const {
  if (device_.is_cpu()) return run_on_host(exchange);
  const bool gathers = exchange.kind == Exchange::Kind::all_gather;
  std::vector<std::byte> data(exchange.bytes());
  std::vector<std::byte> gathered(gathers ? data.size() * world().size : 0);
  Exchange staged = exchange;
  staged.data = data.data();
  staged.gathered = gathered.data();
  gpu::copy(data.data(), Device::cpu(), exchange.data, device_, exchange.bytes());
  run_on_host(staged);
  const std::vector<std::byte>& result = gathers ? gathered : data;
  gpu::copy(gathers ? exchange.gathered : exchange.data, device_, result.data(), Device::cpu(), std::ssize(result));
}

void HostTransport::run_on_host(Exchange exchange) const {
  if (exchange.kind != Exchange::Kind::all_reduce || !is_floating_point(exchange.dtype))
    return mpi::run(exchange, timeout_);
  kernels::dispatch_real(kernel_type(exchange.dtype), [&]<class T>(T) {
    using W = kernels::Wide<T>;
    T* const values = static_cast<T*>(exchange.data);
    std::vector<W> widened;
    if constexpr (kernels::Narrow<T>) {
      widened.resize(exchange.count);
      std::transform(values, values + exchange.count, widened.begin(), kernels::convert<W, T>);
      exchange.data = widened.data();
      exchange.dtype = float32;
    }
    const auto divisor = static_cast<W>(exchange.op == ReduceOp::avg ? world().size : 1);
    if (exchange.op == ReduceOp::avg) exchange.op = ReduceOp::sum;
    mpi::run(exchange, timeout_);
    const W* const totals = static_cast<const W*>(exchange.data);
    std::transform(totals, totals + exchange.count, values,
                   [&](W total) { return kernels::convert<T>(total / divisor); });
  });
}

}  // namespace autograd::detail
