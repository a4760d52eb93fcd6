#pragma once

#include <array>
#include <map>
#include <mutex>
#include <tuple>

#include <cudnnxx/classic/convolution.hpp>

#include "classic/arguments.hpp"
#include "planner/problem.hpp"

namespace cudnnxx::detail {

/// What is known of an algorithm without asking cuDNN.
[[nodiscard]] Numerics classic_numerics(const ConvolutionProblem& problem, ClassicAlgorithm algorithm);

/// The raw calls of the three directions behind one interface. It applies no policy and checks no operand.
class ClassicConvolution {
 public:
  explicit ClassicConvolution(const ConvolutionProblem& problem);

  [[nodiscard]] const ConvolutionProblem& problem() const noexcept { return problem_; }
  [[nodiscard]] const std::string& description() const noexcept { return description_; }
  [[nodiscard]] const std::vector<Slot>& slots() const noexcept { return slots_; }

  /// These two fill in the status, the determinism and, for `find`, the time.
  [[nodiscard]] ClassicResults heuristics(cudnnHandle_t handle, cudnnMathType_t math) const;
  [[nodiscard]] ClassicResults find(cudnnHandle_t handle, cudnnMathType_t math, Pointers operands,
                                    DeviceSpan<std::byte> workspace) const;

  [[nodiscard]] cudnnStatus_t workspace_size(cudnnHandle_t handle, ClassicAlgorithm algorithm,
                                             std::size_t& bytes) const;
  [[nodiscard]] cudnnStatus_t run(cudnnHandle_t handle, ClassicAlgorithm algorithm, Pointers operands,
                                  DeviceSpan<std::byte> workspace, Blending blend) const;

 private:
  [[nodiscard]] cudnnStatus_t ask_workspace_size(cudnnHandle_t handle, ClassicAlgorithm algorithm,
                                                 std::size_t& bytes) const;
  [[nodiscard]] cudnnConvolutionDescriptor_t under(cudnnMathType_t math) const;

  ConvolutionProblem problem_;
  std::string description_;
  std::vector<Slot> slots_;
  ClassicTensor x_;
  ClassicTensor y_;
  NativeFilter w_;
  /// The math type is part of the descriptor, so there is one for each and none is ever changed.
  std::array<NativeConvolution, CUDNN_FMA_MATH + 1> convolutions_;

  /// By device and algorithm. Every run checks its workspace, and asking cuDNN takes as long as the run's own call.
  mutable std::mutex mutex_;
  mutable std::map<std::tuple<int, int, cudnnMathType_t>, std::size_t> workspace_sizes_;
};

}  // namespace cudnnxx::detail
