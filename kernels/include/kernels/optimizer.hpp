// One update kernel for every optimizer. A rule and the device's rates give each tensor a `Step`, which is then applied
// to each of its elements.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <span>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// Those of torch.optim, Lion, and `average`, which moves a weight towards its "gradient" by the share `lr`.
enum class Algorithm : std::uint8_t { sgd, adam, rmsprop, adagrad, lion, average };

/// The arrays that an algorithm may keep beside a weight: of gradients, of their squares, and AMSGrad's greatest
/// square or centred RMSprop's mean.
constexpr int moment_count = 3;

/// The settings of an optimizer that stay fixed while a CUDA graph is replayed.
struct UpdateRule {
  Algorithm algorithm{};
  bool has_momentum = false;
  bool nesterov = false;
  bool amsgrad = false;
  bool centered = false;
  bool decoupled = false;  ///< Whether weight decay shrinks the weight, rather than adding to the gradient.
  bool maximize = false;
  double weight_decay = 0;
  double dampening = 0;
  double beta2 = 0;
  double eps = 0;
  double lr_decay = 0;

  /// Which moments it keeps.
  [[nodiscard]] constexpr std::array<bool, moment_count> moments() const {
    const bool squares =
        algorithm == Algorithm::adam || algorithm == Algorithm::rmsprop || algorithm == Algorithm::adagrad;
    return {has_momentum, squares, amsgrad || centered};
  }

  friend bool operator==(const UpdateRule&, const UpdateRule&) = default;
};

/// The coefficients of one update of one tensor, worked out in double and rounded to `T`.
template <class T>
struct Step {
  bool skipped;
  Algorithm algorithm;
  bool has_momentum;
  bool nesterov;
  bool amsgrad;
  bool centered;
  T gradient_factor;
  T penalty;  ///< The share of the weight that is added to the gradient.
  T shrink;
  T lr;
  T momentum;
  T momentum_intake;
  T beta2;
  T beta2_intake;
  T root_correction;
  T eps;

  KERNELS_PORTABLE void apply(T& weight, T gradient, T& first, T& second, T& third) const {
    gradient *= gradient_factor;
    if (penalty != 0) gradient += penalty * weight;
    weight *= shrink;
    switch (algorithm) {
      case Algorithm::sgd: weight -= lr * accelerate(gradient, first); return;
      case Algorithm::lion: {
        const T blend = (momentum * first) + (momentum_intake * gradient);
        weight -= lr * (blend > 0 ? 1 : blend < 0 ? -1 : blend);
        first = (beta2 * first) + (beta2_intake * gradient);
        return;
      }
      case Algorithm::average:
        weight = lr < T{0.5} ? weight + (lr * (gradient - weight)) : gradient - ((1 - lr) * (gradient - weight));
        return;
      default: break;
    }
    second = (beta2 * second) + (beta2_intake * gradient * gradient);
    T square = second;
    if (amsgrad) square = third = third > second ? third : second;
    if (centered) {
      third += beta2_intake * (gradient - third);
      // Rounding can leave less than nothing of the variance of steady gradients.
      square -= third * third;
      if (square < 0) square = 0;
    }
    const bool is_adam = algorithm == Algorithm::adam;
    if (is_adam) gradient = first += momentum_intake * (gradient - first);
    const T direction = gradient / ((std::sqrt(square) * root_correction) + eps);
    weight -= lr * (is_adam ? direction : accelerate(direction, first));
  }

  KERNELS_PORTABLE T accelerate(T direction, T& velocity) const {
    if (!has_momentum) return direction;
    velocity = (momentum * velocity) + (momentum_intake * direction);
    return nesterov ? direction + (momentum * velocity) : velocity;
  }
};

/// One step for any number of tensors whose weights are of one real type: two launches for each 256.
struct Update {
  /// Packed arrays in the same order. Moments are of the weight's Wide type, or null if the rule keeps none.
  struct Arrays {
    void* weight = nullptr;
    const void* gradient = nullptr;
    std::array<void*, moment_count> moments{};
    void* copy = nullptr;  ///< If not null, it gets the new float32 weight in the half type `copy_type`.
    std::int64_t count = 0;
    Type gradient_type{};  ///< The weight's, or a half type for a float32 weight.
    Type copy_type{};
  };

  /// The pointers are to the device, so that a replayed graph sees new values.
  struct Settings {
    UpdateRule rule{};
    const double* rates = nullptr;  ///< The learning rate, and the momentum or first beta.
    std::int64_t* steps = nullptr;  ///< The number of updates that this tensor has had.
  };

  /// What holds for all tensors. Either may be null.
  struct Control {
    const double* factor = nullptr;  ///< Multiplies the gradients as they are read.
    const bool* skip = nullptr;      ///< If true, nothing changes.

    /// Counts one more update of a tensor, unless it is skipped.
    template <class T>
    [[nodiscard]] KERNELS_PORTABLE Step<T> begin(const Settings& settings) const {
      Step<T> step{};
      step.skipped = skip != nullptr && *skip;
      if (step.skipped) return step;
      const UpdateRule& rule = settings.rule;
      const auto number = static_cast<double>(++*settings.steps);
      double lr = settings.rates[0];
      const double momentum = settings.rates[1];
      step.algorithm = rule.algorithm;
      step.has_momentum = rule.has_momentum;
      step.nesterov = rule.nesterov;
      step.amsgrad = rule.amsgrad;
      step.centered = rule.centered;
      step.gradient_factor = static_cast<T>((rule.maximize ? -1 : 1) * (factor != nullptr ? *factor : 1));
      step.penalty = static_cast<T>(rule.decoupled ? 0 : rule.weight_decay);
      step.shrink = static_cast<T>(rule.decoupled ? 1 - (lr * rule.weight_decay) : 1);
      step.momentum = static_cast<T>(momentum);
      step.momentum_intake = static_cast<T>(1 - momentum);
      step.beta2 = static_cast<T>(rule.beta2);
      step.beta2_intake = static_cast<T>(1 - rule.beta2);
      step.root_correction = 1;
      step.eps = static_cast<T>(rule.eps);
      switch (rule.algorithm) {
        case Algorithm::sgd:
        case Algorithm::rmsprop: step.momentum_intake = static_cast<T>(number == 1 ? 1 : 1 - rule.dampening); break;
        case Algorithm::adam:
          lr /= 1 - std::pow(momentum, number);
          step.root_correction = static_cast<T>(1 / std::sqrt(1 - std::pow(rule.beta2, number)));
          break;
        case Algorithm::adagrad:
          lr /= 1 + ((number - 1) * rule.lr_decay);
          step.beta2 = step.beta2_intake = 1;
          break;
        case Algorithm::average: lr = number == 1 ? 1 : lr; break;
        case Algorithm::lion: break;
      }
      step.lr = static_cast<T>(lr);
      return step;
    }
  };

  Type type{};
  Control control{};
  std::span<const Arrays> arrays{};      ///< In host memory.
  std::span<const Settings> settings{};  ///< Likewise, one for each of `arrays`.
};

void launch(const Update& args, const Queue& queue);

}  // namespace kernels
