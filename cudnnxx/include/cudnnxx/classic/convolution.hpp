#pragma once

/// \file
/// cuDNN's classic convolution API, typed, for code that is built around its algorithms. cuDNN 9 deprecates it, and
/// plans are at least as fast.

#include <memory>
#include <optional>
#include <vector>

#include <cudnnxx/convolution/operands.hpp>
#include <cudnnxx/handle.hpp>
#include <cudnnxx/policy.hpp>

namespace cudnnxx {

namespace classic {

/// What cuDNN reports of one algorithm for one problem.
struct Outcome {
  /// Whether cuDNN can run the algorithm for this problem. The other fields hold only on success.
  cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
  std::size_t workspace_size = 0;
  bool deterministic = false;
  Numerics numerics;
  /// Set by `find`.
  std::optional<double> milliseconds;
};

}  // namespace classic

namespace detail {

class ClassicConvolution;

struct ClassicAlgorithm {
  int id;
  cudnnMathType_t math;
};

using ClassicResults = std::vector<std::pair<ClassicAlgorithm, classic::Outcome>>;

std::shared_ptr<const ClassicConvolution> make_classic(const ConvolutionProblem& problem);
std::string classic_name(Direction direction, ClassicAlgorithm algorithm);
ClassicResults classic_heuristics(const ClassicConvolution& convolution, HandleView handle, const Policy& policy);
ClassicResults classic_find(const ClassicConvolution& convolution, HandleView handle, const Policy& policy);
std::size_t classic_workspace_size(const ClassicConvolution& convolution, HandleView handle,
                                   ClassicAlgorithm algorithm);
void classic_run(const ClassicConvolution& convolution, HandleView handle, ClassicAlgorithm algorithm,
                 std::span<const Memory> operands, DeviceSpan<std::byte> workspace, Blending blend);

}  // namespace detail

namespace classic {

/// cuDNN's enumeration of the algorithms of one direction.
template <Direction D>
using AlgorithmId = std::conditional_t<
    D == Direction::forward, cudnnConvolutionFwdAlgo_t,
    std::conditional_t<D == Direction::backward_data, cudnnConvolutionBwdDataAlgo_t, cudnnConvolutionBwdFilterAlgo_t>>;

/// An algorithm with the math type to run it under: to cuDNN, the same algorithm under another is another kernel.
template <Direction D>
struct Algorithm {
  AlgorithmId<D> id;
  cudnnMathType_t math = CUDNN_FMA_MATH;

  bool operator==(const Algorithm&) const = default;

  using PrintedByCudnnxx = void;
  /// Such as "classic:fft_tiling:fma". `Policy::exclude` takes these names.
  [[nodiscard]] std::string to_string() const {
    return detail::classic_name(D, detail::ClassicAlgorithm{static_cast<int>(id), math});
  }
};

/// An algorithm with what cuDNN reports of it.
template <Direction D>
struct Result : Outcome {
  Algorithm<D> algorithm;
};

/// One direction of one convolution. Immutable, so threads can share it.
template <Direction D, class T>
class Convolution {
 public:
  using Operands = ConvolutionOperands<D, T>;

  /// Needs no GPU. Throws `NotSupported` for asymmetric padding and for a tensor of 2^31 elements or more.
  template <class Compute, int N, class X, class XF, class W, class WF, class Y, class YF>
  Convolution(const ConvolutionDescriptor<Compute, N>& convolution, const TensorDescriptor<X, XF>& input,
              const FilterDescriptor<W, WF>& filter, const TensorDescriptor<Y, YF>& output,
              Location where = Location::current())
      : state_{detail::at(
            where, [&] { return detail::make_classic(detail::describe(D, convolution, input, filter, output, {})); })} {
    static_assert(std::same_as<X, T>, "cudnnxx: the input's element type must be the convolution's");
  }

  /// The same with the output that `convolution.output` gives.
  template <class Compute, int N, class X, class XF, class W, class WF>
  Convolution(const ConvolutionDescriptor<Compute, N>& convolution, const TensorDescriptor<X, XF>& input,
              const FilterDescriptor<W, WF>& filter, Location where = Location::current())
      : Convolution{convolution, input, filter, convolution.output(input, filter, where), where} {}

  // There is no move, which would leave it without a state.
  Convolution(const Convolution&) = default;
  Convolution& operator=(const Convolution&) = default;

  /// cuDNN's `_v7` ranking, best first, without what the policy forbids. Algorithms that cuDNN cannot run come last,
  /// with their status. The first result always runs: if none does, throws `NotSupported` with each one's reason.
  [[nodiscard]] std::vector<Result<D>> heuristics(HandleView handle, const Policy& policy = {},
                                                  Location where = Location::current()) const {
    return detail::at(where, [&] { return typed(detail::classic_heuristics(*state_, handle, policy)); });
  }

  /// The same, but timed by cuDNN's find on scratch memory, fastest first.
  [[nodiscard]] std::vector<Result<D>> find(HandleView handle, const Policy& policy = {},
                                            Location where = Location::current()) const {
    return detail::at(where, [&] { return typed(detail::classic_find(*state_, handle, policy)); });
  }

  /// Throws `NotSupported` if cuDNN cannot run the algorithm for this problem.
  [[nodiscard]] std::size_t workspace_size(HandleView handle, Algorithm<D> algorithm,
                                           Location where = Location::current()) const {
    return detail::at(where, [&] { return detail::classic_workspace_size(*state_, handle, erase(algorithm)); });
  }

  /// Runs the algorithm under its math type, after the same checks as a plan makes.
  void operator()(HandleView handle, Algorithm<D> algorithm, const Operands& operands, DeviceSpan<std::byte> workspace,
                  Blend<T> blend = {}, Location where = Location::current()) const {
    detail::at(where, [&] {
      detail::classic_run(*state_, handle, erase(algorithm), detail::Access::memory(operands), workspace, blend);
    });
  }

 private:
  static detail::ClassicAlgorithm erase(Algorithm<D> algorithm) {
    return detail::ClassicAlgorithm{static_cast<int>(algorithm.id), algorithm.math};
  }

  static std::vector<Result<D>> typed(const detail::ClassicResults& erased) {
    std::vector<Result<D>> results;
    for (const auto& [algorithm, outcome] : erased) {
      results.push_back({outcome, {static_cast<AlgorithmId<D>>(algorithm.id), algorithm.math}});
    }
    return results;
  }

  std::shared_ptr<const detail::ClassicConvolution> state_;
};

/// y from x and w.
template <class T>
using Forward = Convolution<Direction::forward, T>;
/// dx from dy and w.
template <class T>
using BackwardData = Convolution<Direction::backward_data, T>;
/// dw from x and dy.
template <class T>
using BackwardFilter = Convolution<Direction::backward_filter, T>;

}  // namespace classic

}  // namespace cudnnxx
