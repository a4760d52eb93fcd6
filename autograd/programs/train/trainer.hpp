#pragma once

#include <autograd/compile.hpp>
#include <autograd/data/loader.hpp>
#include <autograd/distributed/data_parallel.hpp>
#include <autograd/io/checkpoint.hpp>
#include <autograd/optim/grad_scaler.hpp>
#include <autograd/optim/lr_scheduler.hpp>
#include <autograd/optim/sgd.hpp>
#include <cstdint>
#include <functional>

#include "common/network.hpp"
#include "data.hpp"
#include "metrics.hpp"
#include "ranks.hpp"
#include "settings.hpp"

namespace programs {

/// The state of a run, and the two things that move it on. A checkpoint can be saved between any two calls, by
/// rank 0 after `check_health`. Every rank makes the same calls.
class Trainer {
 public:
  /// The network is on the group's device, and the settings are complete.
  Trainer(Network network, const Data& data, const Settings& settings, const ProcessGroup& group);
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  /// Goes on from a checkpoint that any number of ranks made.
  void resume(const std::filesystem::path& checkpoint);
  /// Trains on the next batch. It does not wait for the GPU.
  void step();
  /// Whether the epoch's steps are done, and `finish_epoch` comes next.
  [[nodiscard]] bool awaits_validation() const { return loader_.epoch() > std::ssize(metrics_.epochs); }
  /// Tests the network, in eval mode and float32, and adds the epoch to the metrics. After each batch it asks
  /// `goes_on`, and returns false if that says no. The run can then only be saved.
  bool finish_epoch(const std::function<bool()>& goes_on);

  /// The epoch that is under way, from 1, and the examples that it has had.
  [[nodiscard]] int epoch() const { return static_cast<int>(metrics_.epochs.size()) + 1; }
  [[nodiscard]] std::int64_t examples() const {
    return awaits_validation() ? examples_per_epoch() : loader_.position();
  }
  [[nodiscard]] std::int64_t examples_per_epoch() const { return loader_.examples_per_epoch(); }
  /// Over those examples. Waits for the GPU, and throws autograd::Error if the training has diverged.
  [[nodiscard]] Score score() const;
  /// Throws as `score` does, also for weights that the last step has spoilt and no loss has shown yet.
  void check_health() const;

  [[nodiscard]] const ProcessGroup& group() const { return group_; }
  [[nodiscard]] Metrics& metrics() { return metrics_; }
  [[nodiscard]] autograd::Checkpoint checkpoint() { return parts(scaler_.is_enabled()); }

 private:
  void learn(const autograd::Tensor& images, const autograd::Tensor& labels);
  [[nodiscard]] autograd::Checkpoint parts(bool with_scaler);
  void require_finite(double value, std::string_view what) const;

  Network network_;
  ProcessGroup group_;
  autograd::distributed::DataParallel parallel_;
  autograd::DType dtype_;
  std::int64_t batch_size_;
  bool needs_two_examples_;
  autograd::data::DataLoader loader_;
  autograd::data::DataLoader held_loader_;
  autograd::optim::SGD optimizer_;
  autograd::optim::OneCycleLR schedule_;
  autograd::optim::GradScaler scaler_;
  Metrics metrics_;
  autograd::Compiled<std::function<void(const autograd::Tensor&, const autograd::Tensor&)>> learn_;
};

}  // namespace programs
