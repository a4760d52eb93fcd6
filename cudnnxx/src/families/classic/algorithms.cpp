#include "families/classic/algorithms.hpp"

#include "backend/convolution.hpp"
#include "base/errors.hpp"

namespace cudnnxx::detail {

namespace {

struct Facts {
  std::string_view name;
  Numerics numerics;
};

constexpr Numerics fft{.fft = true};
constexpr Numerics winograd{.winograd = true};
constexpr Numerics nonfused{.winograd = true, .winograd_nonfused = true};
constexpr Numerics atomics{.nondeterministic = true};

// Each in the order of cuDNN's enumeration.
constexpr std::array<Facts, CUDNN_CONVOLUTION_FWD_ALGO_COUNT> forward{{
    {"implicit_gemm"},
    {"implicit_precomp_gemm"},
    {"gemm"},
    {"direct"},
    {"fft", fft},
    {"fft_tiling", fft},
    {"winograd", winograd},
    {"winograd_nonfused", nonfused},
}};
constexpr std::array<Facts, CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT> backward_data{{
    {"algo_0", atomics},
    {"algo_1"},
    {"fft", fft},
    {"fft_tiling", fft},
    {"winograd", winograd},
    {"winograd_nonfused", nonfused},
}};
constexpr std::array<Facts, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT> backward_filter{{
    {"algo_0", atomics},
    {"algo_1"},
    {"fft", fft},
    {"algo_3", atomics},
    {"winograd", winograd},
    {"winograd_nonfused", nonfused},
    {"fft_tiling", fft},
}};

Facts facts_of(Direction direction, int id) {
  const std::array<std::span<const Facts>, 3> tables{forward, backward_data, backward_filter};
  const std::span<const Facts> table = tables.at(static_cast<std::size_t>(direction));
  return static_cast<std::size_t>(id) < table.size() ? table[id] : Facts{"unknown"};
}

/// Collects what one of cuDNN's six listing calls gives. An algorithm can come once for each math type.
template <class Performance, class List>
ClassicResults collect(bool timed, List list) {
  std::array<Performance, 32> found{};
  int count = 0;
  check(list(static_cast<int>(found.size()), &count, found.data()), "listing the classic algorithms");
  ClassicResults results;
  for (const Performance& p : std::span{found}.first(count)) {
    classic::Outcome outcome{.status = p.status, .deterministic = p.determinism == CUDNN_DETERMINISTIC};
    if (timed && p.status == CUDNN_STATUS_SUCCESS) outcome.milliseconds = p.time;
    results.push_back({{p.algo, p.mathType}, outcome});
  }
  return results;
}

}  // namespace

std::string classic_name(Direction direction, ClassicAlgorithm algorithm) {
  constexpr std::array maths{"default", "tensor_op", "tensor_op_allow_conversion", "fma"};
  const auto math = static_cast<std::size_t>(algorithm.math);
  return fmt::format("classic:{}:{}", facts_of(direction, algorithm.id).name,
                     math < maths.size() ? maths[math] : "unknown");
}

Numerics classic_numerics(const ConvolutionProblem& problem, ClassicAlgorithm algorithm) {
  const cudnnDataType_t type = problem.input.type();
  Numerics numerics = facts_of(problem.direction, algorithm.id).numerics;
  numerics.tensor_cores = algorithm.math != CUDNN_FMA_MATH && type != CUDNN_DATA_DOUBLE;
  numerics.tf32 = numerics.tensor_cores && type == CUDNN_DATA_FLOAT;
  numerics.narrows_inputs = numerics.tf32 && algorithm.math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
  // Atomics add into the output, and so in its type.
  numerics.reduced_precision_reduction =
      numerics.nondeterministic && size_of(type) == 2 && problem.convolution.compute != CUDNN_DATA_HALF;
  return numerics;
}

ClassicConvolution::ClassicConvolution(const ConvolutionProblem& problem)
    : problem_{normalised(problem)},
      description_{"classic " + problem.to_string()},
      slots_{slots_of(problem)},
      x_{problem_.input},
      y_{problem_.output},
      w_{make_native_filter(problem_.filter)} {
  static_cast<void>(native_of(w_, problem.filter));
  for (std::size_t math = 0; math < convolutions_.size(); ++math) {
    convolutions_[math] = make_native_convolution(problem.convolution, static_cast<cudnnMathType_t>(math));
    static_cast<void>(native_of(convolutions_[math], problem.convolution));
  }
}

cudnnConvolutionDescriptor_t ClassicConvolution::under(cudnnMathType_t math) const {
  require(static_cast<std::size_t>(math) < convolutions_.size(), "{} is not a cuDNN math type", static_cast<int>(math));
  return convolutions_[math].get();
}

ClassicResults ClassicConvolution::heuristics(cudnnHandle_t handle, cudnnMathType_t math) const {
  if (problem_.direction == Direction::forward) {
    return collect<cudnnConvolutionFwdAlgoPerf_t>(false, [&](auto... out) {
      return cudnnGetConvolutionForwardAlgorithm_v7(handle, x_, w_.get(), under(math), y_, out...);
    });
  }
  if (problem_.direction == Direction::backward_data) {
    return collect<cudnnConvolutionBwdDataAlgoPerf_t>(false, [&](auto... out) {
      return cudnnGetConvolutionBackwardDataAlgorithm_v7(handle, w_.get(), y_, under(math), x_, out...);
    });
  }
  return collect<cudnnConvolutionBwdFilterAlgoPerf_t>(false, [&](auto... out) {
    return cudnnGetConvolutionBackwardFilterAlgorithm_v7(handle, x_, y_, under(math), w_.get(), out...);
  });
}

ClassicResults ClassicConvolution::find(cudnnHandle_t handle, cudnnMathType_t math, Pointers operands,
                                        DeviceSpan<std::byte> workspace) const {
  void *x = operands[input_slot], *w = operands[filter_slot], *y = operands[output_slot];
  if (problem_.direction == Direction::forward) {
    return collect<cudnnConvolutionFwdAlgoPerf_t>(true, [&](auto... out) {
      return cudnnFindConvolutionForwardAlgorithmEx(handle, x_, x, w_.get(), w, under(math), y_, y, out...,
                                                    workspace.data(), workspace.size());
    });
  }
  if (problem_.direction == Direction::backward_data) {
    return collect<cudnnConvolutionBwdDataAlgoPerf_t>(true, [&](auto... out) {
      return cudnnFindConvolutionBackwardDataAlgorithmEx(handle, w_.get(), w, y_, y, under(math), x_, x, out...,
                                                         workspace.data(), workspace.size());
    });
  }
  return collect<cudnnConvolutionBwdFilterAlgoPerf_t>(true, [&](auto... out) {
    return cudnnFindConvolutionBackwardFilterAlgorithmEx(handle, x_, x, y_, y, under(math), w_.get(), w, out...,
                                                         workspace.data(), workspace.size());
  });
}

cudnnStatus_t ClassicConvolution::workspace_size(cudnnHandle_t handle, ClassicAlgorithm algorithm,
                                                 std::size_t& bytes) const {
  const std::tuple key{Device::current().index(), algorithm.id, algorithm.math};
  const std::scoped_lock lock{mutex_};
  if (const auto known = workspace_sizes_.find(key); known != workspace_sizes_.end()) {
    bytes = known->second;
    return CUDNN_STATUS_SUCCESS;
  }
  const cudnnStatus_t status = ask_workspace_size(handle, algorithm, bytes);
  if (status == CUDNN_STATUS_SUCCESS) workspace_sizes_.emplace(key, bytes);
  return status;
}

cudnnStatus_t ClassicConvolution::ask_workspace_size(cudnnHandle_t handle, ClassicAlgorithm algorithm,
                                                     std::size_t& bytes) const {
  const auto [id, math] = algorithm;
  if (problem_.direction == Direction::forward) {
    return cudnnGetConvolutionForwardWorkspaceSize(handle, x_, w_.get(), under(math), y_,
                                                   static_cast<cudnnConvolutionFwdAlgo_t>(id), &bytes);
  }
  if (problem_.direction == Direction::backward_data) {
    return cudnnGetConvolutionBackwardDataWorkspaceSize(handle, w_.get(), y_, under(math), x_,
                                                        static_cast<cudnnConvolutionBwdDataAlgo_t>(id), &bytes);
  }
  return cudnnGetConvolutionBackwardFilterWorkspaceSize(handle, x_, y_, under(math), w_.get(),
                                                        static_cast<cudnnConvolutionBwdFilterAlgo_t>(id), &bytes);
}

cudnnStatus_t ClassicConvolution::run(cudnnHandle_t handle, ClassicAlgorithm algorithm, Pointers operands,
                                      DeviceSpan<std::byte> workspace, Blending blend) const {
  const auto [id, math] = algorithm;
  const Factors factors{problem_.input.type(), blend};
  void *x = operands[input_slot], *w = operands[filter_slot], *y = operands[output_slot];
  if (problem_.direction == Direction::forward) {
    return cudnnConvolutionForward(handle, factors.alpha(), x_, x, w_.get(), w, under(math),
                                   static_cast<cudnnConvolutionFwdAlgo_t>(id), workspace.data(), workspace.size(),
                                   factors.beta(), y_, y);
  }
  if (problem_.direction == Direction::backward_data) {
    return cudnnConvolutionBackwardData(handle, factors.alpha(), w_.get(), w, y_, y, under(math),
                                        static_cast<cudnnConvolutionBwdDataAlgo_t>(id), workspace.data(),
                                        workspace.size(), factors.beta(), x_, x);
  }
  return cudnnConvolutionBackwardFilter(handle, factors.alpha(), x_, x, y_, y, under(math),
                                        static_cast<cudnnConvolutionBwdFilterAlgo_t>(id), workspace.data(),
                                        workspace.size(), factors.beta(), w_.get(), w);
}

}  // namespace cudnnxx::detail
