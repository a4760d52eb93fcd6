#pragma once

#include <string>
#include <vector>

#include "autograd/nn/module.hpp"

namespace autograd::optim {

/// The options of EMA.
struct EMAOptions {
  double decay = 0.999;
  bool use_buffers = false;  ///< Whether to average the floating-point buffers too.
};

/// An exponential moving average of a model's weights, as torch.optim.swa_utils.AveragedModel with
/// get_ema_multi_avg_fn. Averages of half types are kept in float32. Move the model before making it.
class EMA {
 public:
  explicit EMA(const nn::Module& model, EMAOptions options = {});

  /// Moves each average towards its weight by 1 - decay. The first call copies the weights.
  void update();

  /// Puts the averages into the model, to evaluate it or save it. A second call puts the model's own values
  /// back, bit for bit; the other members throw until then, so that no checkpoint loses those.
  void swap();

  /// "n_averaged", and each average as "module.KEY". They share this object's memory.
  [[nodiscard]] StateDict state_dict() const;
  /// If a key does not fit, throws InvalidArgument and changes nothing.
  void load_state_dict(const StateDict& state);

 private:
  struct Entry {
    std::string name;
    Tensor weight;
    Tensor average;
    Tensor set_aside{};  ///< The weight's own values while swapped.
  };

  void require_unswapped() const;

  std::vector<Entry> entries_;
  Tensor rates_;
  Tensor steps_;
  bool swapped_ = false;
};

}  // namespace autograd::optim
