#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

#include "autograd/tensor.hpp"

namespace autograd {
namespace detail {
class Communicator;
}

namespace distributed {

/// Whether this build can join several processes.
[[nodiscard]] bool is_mpi_available() noexcept;
/// Whether it can carry GPU tensors between them without the host.
[[nodiscard]] bool is_nccl_available() noexcept;

/// What carries GPU tensors. MPI always carries those of the CPU.
enum class Backend : std::uint8_t {
  nccl,
  mpi,  ///< By way of the host. Ranks can share a GPU, but a compiled step cannot be a CUDA graph.
};

/// `avg` is for floating-point types. For booleans, `sum` and `max` are "or", and `product` and `min` are "and".
enum class ReduceOp : std::uint8_t { sum, avg, product, min, max };

/// The options of ProcessGroup.
struct ProcessGroupOptions {
  /// By default the GPU of this process's local rank, counted round the GPUs that it sees, or the CPU if it sees none.
  std::optional<Device> device{};
  /// By default NCCL if the build has it, there are several ranks, and no two share a GPU.
  std::optional<Backend> backend{};
  /// How long a rank waits for the others before it throws.
  std::chrono::milliseconds timeout = std::chrono::minutes{10};
};

/// All the processes that mpirun or srun started together, or this one alone if neither did. It is a shared handle, for
/// one thread at a time. It starts MPI unless the program has, and then ends it at exit.
///
/// Making one is a collective, and so is each member that takes a tensor: every rank must make the same calls in the
/// same order, with the same shapes and types. If they do not, or one has left, all throw an Error that says what each
/// was doing. Tensors are on the CPU or on `device()`. Collectives work inside `compile`, and have no gradients.
class ProcessGroup {
 public:
  explicit ProcessGroup(const ProcessGroupOptions& options = {});

  /// This process's number, from 0.
  [[nodiscard]] int rank() const;
  /// The number of processes.
  [[nodiscard]] int size() const;
  /// The rank among the processes of this machine.
  [[nodiscard]] int local_rank() const;
  /// The device that this rank works on.
  [[nodiscard]] Device device() const;
  /// What carries its GPU tensors.
  [[nodiscard]] Backend backend() const;

  /// Replaces `tensor`, on every rank, by the combination of all ranks' tensors.
  void all_reduce(const Tensor& tensor, ReduceOp op = ReduceOp::sum) const;
  /// Replaces `tensor` by that of rank `src`.
  void broadcast(const Tensor& tensor, int src = 0) const;
  /// All ranks' tensors, stacked in order along a new first dimension.
  [[nodiscard]] Tensor all_gather(const Tensor& tensor) const;
  /// Waits until every rank has come here and its GPU is idle.
  void barrier() const;

  /// For the engine alone; no release promises to keep it.
  [[nodiscard]] const std::shared_ptr<detail::Communicator>& impl() const noexcept { return communicator_; }

 private:
  std::shared_ptr<detail::Communicator> communicator_;
};

}  // namespace distributed
}  // namespace autograd
