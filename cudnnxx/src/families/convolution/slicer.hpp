#pragma once

#include <vector>

#include "backend/convolution.hpp"

namespace cudnnxx::detail {

/// Runs a convolution as slices of its batch.
///
/// Weight gradients are summed over the slices in a float or double accumulator. cuDNN has no engine that takes
/// half types and writes floats, so slices of half data are widened to float first. The result is rounded once.
class Slicer {
 public:
  /// `count` slices of `size` samples, each run by a candidate of `slice(size)`.
  struct Part {
    std::int64_t size;
    std::int64_t count;
    Candidate engine;
  };

  explicit Slicer(const ConvolutionProblem& whole);

  [[nodiscard]] std::int64_t batch() const noexcept { return whole_.input.dim(0); }
  /// The most samples whose tensors cuDNN can index in 32 bits, and at least 1. Past that, few engines remain and
  /// some have given wrong results.
  [[nodiscard]] std::int64_t max_size() const noexcept;

  /// What one slice runs, widening included, over the whole's three slots.
  [[nodiscard]] Problem slice(std::int64_t size) const;
  /// The workspace that a division needs on top of its slices'.
  [[nodiscard]] std::size_t fixed_workspace() const noexcept;
  /// The parts, which must cover the batch, as one candidate for the whole.
  [[nodiscard]] Candidate join(std::vector<Part> parts) const;

 private:
  [[nodiscard]] bool accumulates() const noexcept { return whole_.direction == Direction::backward_filter; }
  [[nodiscard]] SharedExecutable build(const std::vector<Part>& parts) const;

  ConvolutionProblem whole_;
  Layout accumulator_;
};

}  // namespace cudnnxx::detail
