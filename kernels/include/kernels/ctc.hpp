// Connectionist temporal classification. A target of S labels has 2S + 1 states, with a blank before, between and
// after them. The recursions are written for a team of threads: a block on the GPU, and one thread on the CPU. A `Team`
// has a `rank`, a `size` and a `sync()`.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/number.hpp"
#include "kernels/queue.hpp"

namespace kernels {

/// Packed (frames, batch, classes) log-probabilities, and their targets. A sample with a length or a label out of range
/// has no loss and no gradient, and is reported as a fault.
struct Transcription {
  Type type{};  ///< float32 or float64, for every real array.
  std::int64_t frames = 0;
  std::int64_t batch = 0;
  std::int64_t classes = 0;
  const void* log_probs = nullptr;
  const std::int64_t* targets = nullptr;
  std::int64_t targets_length = 0;  ///< Of each sample's row if they are padded, else of all end to end.
  bool padded = false;
  const std::int64_t* input_lengths = nullptr;
  const std::int64_t* target_lengths = nullptr;
  std::int64_t blank = 0;

  /// The states of the longest target that the frames can hold. A lattice is (batch, frames, states).
  [[nodiscard]] KERNELS_PORTABLE std::int64_t states() const {
    return (2 * (targets_length < frames ? targets_length : frames)) + 1;
  }
};

/// One sample of a `Transcription`.
template <class T>
class CtcSample {
 public:
  KERNELS_PORTABLE CtcSample(const Transcription& problem, std::int64_t index)
      : problem_(problem), index_(index), frames_(problem.input_lengths[index]) {
    const std::int64_t length = problem.target_lengths[index];
    std::int64_t room = problem.targets_length;
    for (std::int64_t i = 0; i < index && !problem.padded; ++i) {
      const std::int64_t taken = problem.target_lengths[i];
      room = taken < 0 || taken > room ? 0 : room - taken;
    }
    labels_ = problem.targets + (problem.padded ? index * room : problem.targets_length - room);
    check(IndexFault::ctc_input_length, frames_, problem.frames + 1);
    check(IndexFault::ctc_target_length, length, room + 1);
    for (std::int64_t i = 0; is_valid() && i < length; ++i) check(IndexFault::ctc_loss, labels_[i], problem.classes);
    states_ = is_valid() ? (2 * length) + 1 : 0;
  }

  [[nodiscard]] KERNELS_PORTABLE bool is_valid() const { return fault_.source == IndexFault::none; }
  [[nodiscard]] KERNELS_PORTABLE const IndexFault& fault() const { return fault_; }

  /// Fills `alphas` with the log-probability of reaching each state and emitting there, and returns the loss.
  KERNELS_PORTABLE_CALLER
  template <class Team>
  KERNELS_PORTABLE T forward(const Team& team, T* alphas) const {
    if (!is_valid() || (frames_ == 0 && states_ == 1)) return 0;
    if (!fits()) return -never;
    for (std::int64_t t = 0; t < frames_; ++t) {
      T* const now = frame_of(alphas, t);
      const T* const before = frame_of(alphas, t > 0 ? t - 1 : 0);
      for (std::int64_t s = team.rank; s < states_; s += team.size) {
        const T reached = t == 0
                              ? (s < 2 ? 0 : never)
                              : add(before[s], s > 0 ? before[s - 1] : never, can_skip_to(s) ? before[s - 2] : never);
        now[s] = reached + emission(t, s);
      }
      team.sync();
    }
    const T* const last = frame_of(alphas, frames_ - 1);
    return -add(last[states_ - 1], states_ > 1 ? last[states_ - 2] : never);
  }

  /// Fills `betas` with the log-probability of the frames after each state.
  KERNELS_PORTABLE_CALLER
  template <class Team>
  KERNELS_PORTABLE void backward(const Team& team, T* betas) const {
    for (std::int64_t t = frames_ - 1; t >= 0 && is_valid() && fits(); --t) {
      const auto through = [&](std::int64_t s) { return frame_of(betas, t + 1)[s] + emission(t + 1, s); };
      for (std::int64_t s = team.rank; s < states_; s += team.size) {
        frame_of(betas, t)[s] = t == frames_ - 1 ? (s >= states_ - 2 ? 0 : never)
                                                 : add(through(s), s + 1 < states_ ? through(s + 1) : never,
                                                       can_skip_to(s + 2) ? through(s + 2) : never);
      }
      team.sync();
    }
  }

  /// One frame of PyTorch's gradient, which is that of the logits under a log-softmax: each class's probability less
  /// the share of the alignments that emit it there.
  KERNELS_PORTABLE_CALLER
  template <class Team>
  KERNELS_PORTABLE void gradient(const Team& team, std::int64_t t, const T* alphas, const T* betas, T loss, T dloss,
                                 bool zero_infinity, T* dlog_probs) const {
    const std::int64_t first = ((t * problem_.batch) + index_) * problem_.classes;
    const bool impossible = loss == -never;
    const bool is_zero = !is_valid() || t >= frames_ || (impossible && zero_infinity);
    for (std::int64_t c = team.rank; c < problem_.classes; c += team.size) {
      const T probability = std::exp(static_cast<const T*>(problem_.log_probs)[first + c]);
      dlog_probs[first + c] = is_zero ? 0 : impossible ? std::numeric_limits<T>::quiet_NaN() : dloss * probability;
    }
    if (is_zero || impossible) return;
    team.sync();
    // The first state of each class sums over all of them, so no two threads write to one place.
    for (std::int64_t s = team.rank; s < states_; s += team.size) {
      const std::int64_t label = label_of(s);
      std::int64_t other = 0;
      while (label_of(other) != label) ++other;
      if (other != s) continue;
      T share = 0;
      for (; other < states_; ++other) {
        if (label_of(other) == label) share += std::exp(frame_of(alphas, t)[other] + frame_of(betas, t)[other] + loss);
      }
      dlog_probs[first + label] -= dloss * share;
    }
  }

 private:
  static constexpr T never = -std::numeric_limits<T>::infinity();

  /// The sum of probabilities, in logarithms.
  static KERNELS_PORTABLE T add(T a, T b, T c = never) {
    const T greatest = std::fmax(a, std::fmax(b, c));
    const T top = greatest == never ? 0 : greatest;
    return top + std::log(std::exp(a - top) + std::exp(b - top) + std::exp(c - top));
  }

  KERNELS_PORTABLE void check(IndexFault::Source source, std::int64_t value, std::int64_t bound) {
    if (is_valid() && (value < 0 || value >= bound)) fault_ = {source, value, bound};
  }

  [[nodiscard]] KERNELS_PORTABLE bool fits() const { return states_ / 2 <= frames_; }

  [[nodiscard]] KERNELS_PORTABLE std::int64_t label_of(std::int64_t state) const {
    return state % 2 == 0 ? problem_.blank : labels_[state / 2];
  }

  /// Whether the blank before a state may be left out.
  [[nodiscard]] KERNELS_PORTABLE bool can_skip_to(std::int64_t state) const {
    return state >= 2 && state < states_ && label_of(state) != label_of(state - 2);
  }

  [[nodiscard]] KERNELS_PORTABLE T emission(std::int64_t t, std::int64_t state) const {
    return static_cast<const T*>(
        problem_.log_probs)[(((t * problem_.batch) + index_) * problem_.classes) + label_of(state)];
  }

  template <class U>
  [[nodiscard]] KERNELS_PORTABLE U* frame_of(U* lattice, std::int64_t t) const {
    return lattice + (((index_ * problem_.frames) + t) * problem_.states());
  }

  const Transcription& problem_;
  std::int64_t index_;
  std::int64_t frames_;
  std::int64_t states_ = 0;
  const std::int64_t* labels_ = nullptr;
  IndexFault fault_{};
};

/// The loss of each sample, which is infinite if no alignment fits.
struct Ctc {
  Transcription problem{};
  void* losses = nullptr;
  void* alphas = nullptr;  ///< A lattice.
};

/// The gradient of the log-probabilities, given that of each sample's loss.
struct CtcBackward {
  Transcription problem{};
  bool zero_infinity = false;  ///< Whether an infinite loss gives a gradient of 0 rather than NaN.
  const void* losses = nullptr;
  const void* alphas = nullptr;
  const void* dlosses = nullptr;
  void* betas = nullptr;  ///< A lattice, as scratch.
  void* dlog_probs = nullptr;

  KERNELS_PORTABLE_CALLER
  template <class T, class Team>
  KERNELS_PORTABLE void differentiate(const Team& team, std::int64_t sample, std::int64_t frame) const {
    CtcSample<T>{problem, sample}.gradient(
        team, frame, static_cast<const T*>(alphas), static_cast<const T*>(betas), static_cast<const T*>(losses)[sample],
        static_cast<const T*>(dlosses)[sample], zero_infinity, static_cast<T*>(dlog_probs));
  }
};

void launch(const Ctc& args, const Queue& queue);
void launch(const CtcBackward& args, const Queue& queue);

}  // namespace kernels
