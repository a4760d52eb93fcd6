#pragma once

#include <cstdint>
#include <memory>

#include "autograd/distributed/process_group.hpp"
#include "autograd/nn/module.hpp"

namespace autograd {
namespace detail {
class Reducer;
}

namespace distributed {

/// The options of DataParallel.
struct DataParallelOptions {
  double bucket_cap_mb = 25;  ///< Gradients travel in buckets of about this many MiB.
};

/// Makes a model data-parallel for as long as it lasts, as PyTorch's DistributedDataParallel does. Go on using the
/// model itself: each `backward` that reaches one of its parameters ends by averaging their gradients over the ranks. A
/// parameter that some ranks did not use counts as zero there, and one that none used gets no gradient.
class [[nodiscard]] DataParallel {
 public:
  /// Stops the averaging for as long as it lasts, so that gradients add up on each rank. The next `backward` after it
  /// averages the sums.
  class [[nodiscard]] NoSyncGuard {
   public:
    explicit NoSyncGuard(const DataParallel& parallel);
    ~NoSyncGuard();
    NoSyncGuard(const NoSyncGuard&) = delete;
    NoSyncGuard& operator=(const NoSyncGuard&) = delete;

   private:
    std::shared_ptr<detail::Reducer> reducer_;
    bool previous_;
  };

  /// Gives every rank the parameters and buffers of rank 0. Make it after moving the model, and before the first call
  /// of a compiled step.
  DataParallel(const nn::Module& model, const ProcessGroup& group, DataParallelOptions options = {});
  ~DataParallel();
  DataParallel(const DataParallel&) = delete;
  DataParallel& operator=(const DataParallel&) = delete;

  /// A guard that stops the averaging.
  NoSyncGuard no_sync() const { return NoSyncGuard{*this}; }

  /// This rank's loss, given those of its examples, for ranks whose numbers of examples may differ or be 0. Its average
  /// over the ranks is the mean over all their examples, and likewise its gradient. A collective.
  [[nodiscard]] Tensor mean(const Tensor& losses) const;

  /// Gives every rank the buffers of rank 0. Batch norm's statistics drift apart, so call it before evaluating.
  void broadcast_buffers() const;

 private:
  ProcessGroup group_;
  StateDict buffers_;
  std::shared_ptr<detail::Reducer> reducer_;
};

}  // namespace distributed
}  // namespace autograd
