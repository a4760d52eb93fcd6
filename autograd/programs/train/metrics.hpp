#pragma once

#include <autograd/state_dict.hpp>
#include <string>
#include <vector>

namespace programs {

struct Score {
  double loss = 0;
  double accuracy = 0;  ///< From 0 to 1.
};

struct EpochMetrics {
  Score train;     ///< The mean over the epoch's steps.
  Score held;      ///< After them.
  double lr;       ///< At the epoch's end.
  double seconds;  ///< Of training since the run began.
};

/// A run's measurements so far, which are a part of its checkpoint.
struct Metrics {
  /// The summed loss and the right answers of this epoch's examples, as two float64 values on the device.
  autograd::Tensor totals;
  double seconds = 0;
  std::vector<EpochMetrics> epochs{};

  [[nodiscard]] autograd::StateDict state_dict() const;
  void load_state_dict(const autograd::StateDict& state);
};

/// A heading and a line for each epoch.
[[nodiscard]] std::string to_csv(const std::vector<EpochMetrics>& epochs);

/// Charts of the loss and the accuracy, over a run of `total` epochs.
[[nodiscard]] std::string to_svg(const std::vector<EpochMetrics>& epochs, int total, const std::string& held_name);

}  // namespace programs
