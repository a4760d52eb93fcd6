// Which operations may go to one engine together.

#include <algorithm>

#include "base/layouts.hpp"
#include "graph/danger.hpp"

namespace cudnnxx::detail::builder {

namespace {

/// The operations, other than pointwise ones and reductions, that cuDNN fuses with each other.
constexpr std::pair<std::string_view, std::string_view> partners[]{
    {"matmul", "matmul"},
    {"batch_norm", "batch_norm"},
    {"batch_norm_backward", "batch_norm_backward"},
    {"convolve", "statistics"},
    {"convolve_backward_data", "statistics"},
    {"convolve_backward_data", "batch_norm_weight_gradients"},
};

bool is_plainly_grouped(const Program& program) {
  const Node& node = program.nodes[0];
  const auto is_plain = [&](std::size_t id) {
    const Layout& given = program.tensors[id].layout;
    const std::vector order = id == node.inputs[1] ? std::vector{0, 2, 1} : std::vector{0, 1, 2};
    const Layout plain{given.type(), given.dims(), generator::packed_strides(dims_of(given), order), Alignment{}};
    return given.alignment() == Alignment{} && generator::same_memory(given, plain);
  };
  return program.nodes.size() == 1 && std::ranges::all_of(node.inputs, is_plain) && is_plain(node.results[0]);
}

bool is_floating(const Tensor& tensor) {
  const cudnnDataType_t type = tensor.layout.type();
  return type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16;
}

/// Whether a pointwise operation comes before one with axes of its own.
bool has_prologue(const Program& program) {
  return std::ranges::any_of(program.nodes, [&](const Node& node) {
    const auto feeds = [&](const Node& other) {
      return other.axes > Axes::reduced && std::ranges::count(other.inputs, node.results[0]) > 0;
    };
    return node.axes == Axes::any && std::ranges::any_of(program.nodes, feeds);
  });
}

/// Whether an operation takes only a few instructions, as those that quantise do.
bool is_short(const Program& program, const Node& node) {
  constexpr std::string_view kinds[]{"cast",  "add",  "subtract", "multiply",   "divide", "abs",   "negate",
                                     "floor", "ceil", "relu",     "leaky_relu", "clamp",  "select"};
  return program.tensors[node.results[0]].layout.type() == CUDNN_DATA_BOOLEAN ||
         std::ranges::count(kinds, node.kind()) > 0;
}

/// Of a convolution that has a computed factor, or is a filter's gradient.
Reason in_convolution(const Program& program, const Node& node) {
  const auto& problem = std::get<ConvolutionProblem>(*node.subject);
  const Layout& x = problem.input;
  const auto is_regular = [&](std::size_t id) {
    const Layout& layout = program.tensors[id].layout;
    return layout.is_packed_as(Order::channels_last) &&
           (problem.direction != Direction::backward_filter || layout.dim(1) % 8 == 0);
  };
  if (!std::ranges::all_of(node.inputs, is_regular) || !is_regular(node.results[0]))
    return node.kind() +
           " is fused like this only with channels last, which a filter's gradient needs in multiples of 8";
  if (pads_unevenly(problem) || grows(problem) || std::cmp_equal(x.count(), x.dim(0) * x.dim(1)))
    return node.kind() + " is fused like this only for several pixels, padded evenly and to no more than they were";
  const auto is_bytes = [](const Tensor& tensor) {
    return size_of(tensor.layout.type()) == 1 && tensor.layout.type() != CUDNN_DATA_BOOLEAN;
  };
  if (problem.convolution.groups > 1 && std::ranges::any_of(program.tensors, is_bytes))
    return node.kind() + " in groups is fused like this with no 8-bit type";
  // In cuDNN 9.19 on Hopper, a sigmoid takes 15 s, and `mod` or `atan2` over a minute.
  const Node* slow = std::find_if_not(program.nodes.data(), &node, [&](const Node& n) { return is_short(program, n); });
  if (x.type() == CUDNN_DATA_INT8 && slow != &node)
    return "cuDNN is slow to compile " + slow->kind() + " before an int8 convolution";
  return std::nullopt;
}

/// Of a layer norm, an RMS norm or a gradient of theirs that is not alone.
Reason in_row_norm(const Program& program, const Node& norm) {
  const auto is_tensor = [&](std::size_t id) { return !program.tensors[id].is_number(); };
  // A residual or a gate lies as the norm's input does, and a further scale or bias as its own.
  const auto is_regular = [&](std::size_t id) {
    const Tensor& tensor = program.tensors[id];
    const auto is_like = [&](std::size_t own) {
      const Layout& layout = program.tensors[own].layout;
      return std::ranges::equal(layout.dims(), tensor.layout.dims()) &&
             std::ranges::equal(layout.strides(), tensor.layout.strides());
    };
    return tensor.storage == Storage::operand && is_floating(tensor) && program.uses(id) == 1 &&
           (is_like(norm.inputs[0]) || is_like(norm.inputs[1]));
  };
  const auto is_link = [&](const Node& node) {
    const bool is_output = program.tensors[node.results[0]].storage != Storage::none;
    // The engine faults if the normalised values are the second operand.
    const bool continues = &node <= &norm || std::ranges::count_if(node.inputs, is_tensor) == 1 ||
                           (node.inputs.size() == 2 && is_regular(node.inputs[1]));
    return continues && program.uses(node.results[0]) == (is_output && &node >= &norm ? 0 : 1) &&
           !node.kind().ends_with("backward");
  };
  if (!std::ranges::all_of(program.nodes, is_link)) {
    return norm.kind() + " is fused only in a chain with no gradient, in which a later tensor is a second operand " +
           "that lies as its input or its scale";
  }
  if (program.tensors[norm.results.back()].layout.count() == 1)
    return norm.kind() + " of one row is fused with nothing";
  return std::nullopt;
}

/// Of an operation with axes of its own that is not alone.
Reason in_company(const Program& program, const Node& node) {
  const std::string kind = node.kind();
  const Layout& x = program.tensors[node.inputs[0]].layout;
  if (node.normalizes && std::cmp_equal(x.count(), x.dims().back())) return kind + " of one row is fused with nothing";
  if (kind == "convolve_backward_filter" || (kind.starts_with("convolve") && has_prologue(program)))
    return in_convolution(program, node);
  if (kind.starts_with("layer_norm") || kind.starts_with("rms_norm")) return in_row_norm(program, node);
  const auto is_repeated = [&](const Node& other) {
    const auto is_smaller = [&](std::size_t id) {
      return program.tensors[id].layout.count() < program.tensors[other.results[0]].layout.count();
    };
    return other.axes == Axes::any && std::ranges::any_of(other.inputs, is_smaller);
  };
  if (kind.ends_with("_norm") && std::ranges::any_of(program.nodes, is_repeated))
    return kind + " is fused with no broadcast";
  const auto is_final = [&](std::size_t id) {
    return program.uses(id) == 0 && program.tensors[id].layout.type() == CUDNN_DATA_FLOAT;
  };
  if ((kind == "statistics" || kind == "batch_norm_weight_gradients") && !std::ranges::all_of(node.results, is_final))
    return "the results of " + kind + " must be in float, and go to no other operation";
  return std::nullopt;
}

/// FP8 is for pointwise graphs, and for forward products of inputs. A norm has no integers beside it either.
Reason in_types(const Program& program) {
  const auto is_forward = [](const Node& node) {
    return node.axes <= Axes::reduced || node.kind() == "matmul" || node.kind() == "convolve";
  };
  if (!has_prologue(program) && std::ranges::all_of(program.nodes, is_forward)) return std::nullopt;
  const bool normalizes = std::ranges::any_of(program.nodes, &Node::normalizes);
  for (const Tensor& tensor : program.tensors) {
    const cudnnDataType_t type = tensor.layout.type();
    if (is_float8(type) || (normalizes && generator::is_integer(type) && type != CUDNN_DATA_BOOLEAN))
      return fmt::format("cuDNN is not given {} in such a graph", name_of(type));
  }
  return std::nullopt;
}

/// How many operations read no result of another.
std::size_t count_roots(const Program& program) {
  std::vector<bool> is_computed(program.tensors.size());
  std::size_t roots = 0;
  for (const Node& node : program.nodes) {
    if (std::ranges::none_of(node.inputs, [&](std::size_t id) { return is_computed[id]; })) ++roots;
    for (const std::size_t id : node.results) is_computed[id] = true;
  }
  return roots;
}

}  // namespace

Reason danger_in_operations(const Program& program) {
  // Each one triples the time of cuDNN's search for a pattern: 10 take 0.1 s, and 13 take 2 s.
  if (count_roots(program) > 10) return "cuDNN is slow to plan more than 10 operations that read no computed value";
  std::string earlier;
  for (const Node& node : program.nodes) {
    if (!node.lower) return node.kind() + " runs only in steps";
    if (node.is_grouped && !is_plainly_grouped(program)) {
      return "cuDNN is given a grouped product only alone, packed and aligned, with its weights by columns";
    }
    // Whether cuDNN's maxima keep a NaN depends on where it lies, so no check could vouch for it.
    if ((node.axes == Axes::reduced && node.name != "reduce<sum>") || node.kind() == "max_pool")
      return node.name + " can drop a NaN in cuDNN";
    // A check sees that only if its exponents are whole, which a single one seldom is.
    if (node.kind() == "pow") return "cuDNN's pow can give NaN for a base that is not positive";
    if (node.axes == Axes::reduced && !earlier.empty() && earlier != "matmul" && !earlier.starts_with("convolve"))
      return "a sum is not fused with " + earlier;
    if (node.counted_axis && earlier.empty() && has_prologue(program))
      return "cuDNN's heuristics crash on an index in a prologue";
    if (node.axes <= Axes::reduced) continue;
    const std::string kind = node.kind();
    if (!earlier.empty() &&
        std::ranges::count(partners, std::pair<std::string_view, std::string_view>{earlier, kind}) == 0) {
      return fmt::format("cuDNN does not fuse {} with {}", earlier, kind);
    }
    earlier = kind;
    if (Reason reason = program.nodes.size() > 1 ? in_company(program, node) : std::nullopt) return reason;
    const Tensor& x = program.tensors[node.inputs[0]];
    if (node.resamples && (&node != program.nodes.data() || x.layout.alignment() != Alignment{})) {
      return kind + " must come first, and its input be aligned to 16 bytes";
    }
  }
  return in_types(program);
}

Reason danger_in_operations(const Program& program, const Candidate& engine) {
  const Node& first = program.nodes[0];
  if (!engine.compiles || !first.kind().starts_with("convolve")) return std::nullopt;
  const auto& problem = std::get<ConvolutionProblem>(*first.subject);
  const Convolution& convolution = problem.convolution;
  for (int axis = 0; axis < convolution.rank; ++axis) {
    const std::int64_t window = (problem.filter.dim(axis + 2) - 1) * convolution.dilation[axis] + 1;
    if (grows(problem) && std::max(convolution.padding[axis], convolution.padding_end[axis]) > window / 2)
      return "can hang if padding of more than half of the filter makes the output larger than the input";
  }
  return problem.direction == Direction::backward_filter ? in_convolution(program, first) : std::nullopt;
}

}  // namespace cudnnxx::detail::builder
