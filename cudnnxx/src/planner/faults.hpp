#pragma once

// What cuDNN is known to get wrong, and what a GPU cannot do. The table is in faults.cpp.

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include <cudnnxx/attention/plan.hpp>
#include <cudnnxx/convolution/operands.hpp>

#include "planner/problem.hpp"

namespace cudnnxx::detail {

/// One pass of attention, with only the features and the causal mask that its graph has.
struct AttentionCall {
  AttentionPass pass;
  Attention attention;
  /// The backward pass adds up dq in float, in whatever order the blocks of keys finish. The other way is repeatable,
  /// but slower, and its workspace may hold the gradient of every score.
  bool accumulates_dq = false;
};

struct InstanceNormBackward {};
struct AveragePooling {
  bool is_backward = false;
  bool counts_uneven_padding = false;
};
/// A batch of matrix products. The result is that of their epilogue, if they have one.
struct MatrixProduct {
  Layout a, b, result;
};
/// The operations after a forward convolution. The engines of such a graph have other numbers than those of one alone.
struct Epilogue {
  Layout filter;
  /// The kinds of the operations, in order.
  std::vector<std::string> kinds;
  bool has_numbers = false;
  bool is_aligned = true;
};

/// What cuDNN's engines are asked to compute.
using Subject =
    std::variant<ConvolutionProblem, Epilogue, AttentionCall, InstanceNormBackward, AveragePooling, MatrixProduct>;

[[nodiscard]] bool pads_unevenly(const ConvolutionProblem& p);
/// Whether its output is longer than its input along some axis.
[[nodiscard]] bool grows(const ConvolutionProblem& p);

/// The engines that `list` gives for the subject, each marked as the table says for this target. If it bars them all,
/// `list` is not called, and one refusal stands for them.
[[nodiscard]] std::vector<Candidate> vetted(const Subject& subject, const Target& target,
                                            const std::function<std::vector<Candidate>()>& list);

}  // namespace cudnnxx::detail
