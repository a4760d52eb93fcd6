// cuDNN offers its fused engines for graphs on which they crash, hang or fault the GPU, and no check survives that. So
// they are given only the kinds of graph that random tests on Hopper have found them to bear. Pointwise operations and
// the epilogues of forward products bear most operands, and all else only regular ones.

#include "graph/danger.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "base/layouts.hpp"

namespace cudnnxx::detail::builder {

namespace {

using Reason = std::optional<std::string>;

/// The operations, other than pointwise ones and reductions, that cuDNN fuses with each other.
constexpr std::pair<std::string_view, std::string_view> partners[]{
    {"matmul", "matmul"},
    {"batch_norm", "batch_norm"},
    {"batch_norm_backward", "batch_norm_backward"},
    {"convolve", "statistics"},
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

bool rounds_to_integers(const Program& program, const Node& node) {
  const cudnnDataType_t type = program.tensors[node.results[0]].layout.type();
  const bool adds_integers =
      node.multiplies && type == CUDNN_DATA_INT32 && !is_floating(program.tensors[node.inputs[0]]);
  return generator::is_integer(type) && type != CUDNN_DATA_BOOLEAN && !node.counted_axis && !adds_integers;
}

/// The tensors that pointwise operations compute on the way to one with axes of its own.
std::set<std::size_t> prologue_of(const Program& program) {
  std::set<std::size_t> leading, prologue;
  for (auto node = program.nodes.rbegin(); node != program.nodes.rend(); ++node) {
    const bool leads = leading.contains(node->results[0]);
    if (leads && node->axes == Axes::any) prologue.insert(node->results[0]);
    if (leads || node->axes > Axes::reduced) leading.insert(node->inputs.begin(), node->inputs.end());
  }
  return prologue;
}

/// Of a convolution that has a computed factor, or is a filter's gradient, and is not alone.
Reason in_convolution(const Program& program, const Node& node) {
  const auto& problem = std::get<ConvolutionProblem>(*node.subject);
  const Layout& x = problem.input;
  const auto is_regular = [&](std::size_t id) {
    const Layout& layout = program.tensors[id].layout;
    return layout.is_packed_as(Order::channels_last) && layout.dim(1) % 8 == 0;
  };
  if (!std::ranges::all_of(node.inputs, is_regular) || !is_regular(node.results[0]))
    return node.kind() + " is fused like this only with channels last, and in multiples of 8";
  if (problem.convolution.padding != problem.convolution.padding_end ||
      std::cmp_equal(x.count(), x.dim(0) * x.dim(1)) ||
      !std::ranges::equal(problem.output.dims().subspan(2), x.dims().subspan(2), std::less_equal{})) {
    return node.kind() + " is fused like this only for several pixels, padded evenly and to no more than they were";
  }
  return std::nullopt;
}

/// Of a layer norm, an RMS norm or a gradient of theirs that is not alone.
Reason in_row_norm(const Program& program, const Node& norm) {
  const auto is_link = [&](const Node& node) {
    const auto is_tensor = [&](std::size_t id) { return !program.tensors[id].is_number(); };
    const bool is_output = program.tensors[node.results[0]].storage != Storage::none;
    return program.uses(node.results[0]) == (is_output ? 0 : 1) && !node.kind().ends_with("backward") &&
           (&node == &norm || std::ranges::count_if(node.inputs, is_tensor) == 1);
  };
  if (!std::ranges::all_of(program.nodes, is_link))
    return norm.kind() + " is fused only in a chain with no gradient and no other tensor";
  if (program.tensors[norm.results.back()].layout.count() == 1)
    return norm.kind() + " of one row is fused with nothing";
  return std::nullopt;
}

/// Of an operation with axes of its own that is not alone.
Reason in_company(const Program& program, const Node& node, bool has_prologue) {
  const std::string kind = node.kind();
  if (kind == "convolve_backward_filter" || (kind.starts_with("convolve") && has_prologue))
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

/// Integers and FP8 are for pointwise graphs and forward products. Otherwise they may only be a pooling's indices, the
/// starts of groups, the conditions of an epilogue, and weights that a matrix product's prologue widens.
Reason in_types(const Program& program, const std::set<std::size_t>& prologue) {
  const auto is_forward = [](const Node& node) {
    return node.axes <= Axes::reduced || node.kind() == "matmul" || node.kind() == "convolve";
  };
  if (prologue.empty() && std::ranges::all_of(program.nodes, is_forward)) return std::nullopt;
  for (const Node& node : program.nodes) {
    const Tensor& result = program.tensors[node.results[0]];
    const bool is_condition = result.layout.type() == CUDNN_DATA_BOOLEAN && !prologue.contains(node.results[0]);
    const auto suits = [&](std::size_t id) {
      const Tensor& input = program.tensors[id];
      const bool is_widened = input.layout.type() == CUDNN_DATA_INT8 && node.is_cast && !program.has_images() &&
                              std::ranges::any_of(program.nodes, &Node::multiplies);
      return input.storage != Storage::operand || is_floating(input) || is_widened || node.resamples || node.is_grouped;
    };
    if (!(is_floating(result) || is_condition) || !std::ranges::all_of(node.inputs, suits))
      return node.kind() + " must be in half, bfloat16 or float, for cuDNN to be given this graph";
  }
  return std::nullopt;
}

Reason in_operations(const Program& program) {
  const std::set prologue = prologue_of(program);
  std::string earlier;
  for (const Node& node : program.nodes) {
    if (!node.lower) return node.kind() + " runs only in steps";
    if (node.is_grouped && !is_plainly_grouped(program)) {
      return "cuDNN is given a grouped product only alone, packed and aligned, with its weights by columns";
    }
    // Whether cuDNN keeps one depends on where it lies, so no check could vouch for it.
    if (node.axes == Axes::reduced && node.name != "reduce<sum>") return node.name + " can drop a NaN in cuDNN";
    if (node.axes == Axes::reduced && !earlier.empty() && earlier != "matmul" && earlier != "convolve")
      return "a sum is not fused with " + earlier;
    if (rounds_to_integers(program, node) && program.uses(node.results[0]) > 0)
      return "cuDNN keeps an integer in float while it computes with it";
    if (node.axes <= Axes::reduced) continue;
    const std::string kind = node.kind();
    if (!earlier.empty() &&
        std::ranges::count(partners, std::pair<std::string_view, std::string_view>{earlier, kind}) == 0) {
      return fmt::format("cuDNN does not fuse {} with {}", earlier, kind);
    }
    earlier = kind;
    if (Reason reason = program.nodes.size() > 1 ? in_company(program, node, !prologue.empty()) : std::nullopt)
      return reason;
    const Tensor& x = program.tensors[node.inputs[0]];
    if (node.resamples && (&node != program.nodes.data() || x.layout.alignment() != Alignment{})) {
      return kind + " must come first, and its input be aligned to 16 bytes";
    }
  }
  return in_types(program, prologue);
}

Reason in_broadcasts(const Program& program) {
  std::set<std::size_t> from_products;
  for (const Node& node : program.nodes) {
    const Layout& result = program.tensors[node.results[0]].layout;
    const auto pixels = [](const Layout& layout) { return layout.rank() < 2 ? 1 : layout.count() / layout.dim(1); };
    for (const std::size_t input : node.inputs) {
      const Layout& layout = program.tensors[input].layout;
      if (node.multiplies || from_products.contains(input)) from_products.insert(node.results[0]);
      if (node.axes != Axes::any || layout.count() == result.count()) continue;
      if (from_products.contains(input)) return "cuDNN does not broadcast what comes from a product";
      if (program.has_images() && pixels(layout) != 1 && pixels(layout) != pixels(result)) {
        return fmt::format("cuDNN broadcasts the inputs of {} over all of N and space, or over none", node.kind());
      }
    }
  }
  return std::nullopt;
}

/// From the innermost, without those of size 1.
std::vector<int> long_axes(const Layout& layout) {
  std::vector<int> axes = axes_by_stride(layout);
  std::erase_if(axes, [&](int axis) { return layout.dim(axis) == 1; });
  std::ranges::sort(axes, {}, [&](int axis) { return layout.strides()[axis]; });
  return axes;
}

bool has_odd_gaps(const Layout& layout) {
  const std::vector axes = long_axes(layout);
  const auto stride = [&](std::size_t i) { return layout.strides()[axes[i]]; };
  for (std::size_t i = 2; i < axes.size(); ++i) {
    if (stride(i) != stride(i - 1) * layout.dim(axes[i - 1]) &&
        stride(i) * size_of(layout.type()) % Alignment::full != 0) {
      return true;
    }
  }
  return false;
}

/// It has engines for any operands, unless it rounds to bytes.
bool is_lone_product(const Program& program) {
  const Node& node = program.nodes[0];
  return program.nodes.size() == 1 && node.multiplies && size_of(program.tensors[node.results[0]].layout.type()) > 1;
}

/// After a forward convolution alone, the precompiled engines fault only on the operands of the pointwise operations,
/// and those that compile only on the others. In any other graph of images, both may fault on either.
Reason in_images(const Program& program, bool compiles) {
  if (!program.has_images() || is_lone_product(program)) return std::nullopt;
  const Node& first = program.nodes[0];
  const auto is_pointwise = [](const Node& node) { return node.axes == Axes::any; };
  const bool is_epilogue =
      first.kind() == "convolve" && std::ranges::all_of(std::span{program.nodes}.subspan(1), is_pointwise);
  for (std::size_t id = 0; id < program.tensors.size(); ++id) {
    const Layout& layout = program.tensors[id].layout;
    if (program.tensors[id].is_number()) continue;
    if (layout.alignment().bytes < 4 && program.uses(id) > 0) {
      const auto as_factor = static_cast<std::size_t>(std::ranges::count(first.inputs, id));
      if (!is_epilogue || (compiles ? as_factor > 0 : as_factor < program.uses(id))) {
        return layout.to_string() + " must be aligned to 4 bytes in a graph of images";
      }
    }
    if ((!is_epilogue || compiles) && has_odd_gaps(layout)) {
      return layout.to_string() + " has gaps that are not aligned to 16 bytes";
    }
  }
  return std::nullopt;
}

Reason in_tensors(const Program& program) {
  const bool normalizes = std::ranges::any_of(program.nodes, &Node::normalizes);
  for (std::size_t id = 0; id < program.tensors.size(); ++id) {
    const Tensor& tensor = program.tensors[id];
    const Layout& layout = tensor.layout;
    if (std::max(layout.size(), layout.count()) > std::numeric_limits<std::int32_t>::max()) {
      return layout.to_string() + " spans 2^31 elements or more";
    }
    if (layout.type() == CUDNN_DATA_BOOLEAN && tensor.storage != Storage::none) {
      return "cuDNN keeps a bool in a bit, and an operand has a byte for each";
    }
    if (tensor.is_number() || is_lone_product(program)) continue;
    if (layout.type() == CUDNN_DATA_INT64) return "cuDNN can cut an int64 to 32 bits";
    if (normalizes && layout.alignment() != Alignment{}) {
      return layout.to_string() + " must be aligned to 16 bytes in a graph that normalises";
    }
    if (const std::vector axes = long_axes(layout); !axes.empty() && layout.strides()[axes[0]] > 1) {
      return layout.to_string() + " has no stride of 1";
    }
  }
  return std::nullopt;
}

}  // namespace

Reason danger(const Program& program) {
  for (const auto look : {in_operations, in_broadcasts, in_tensors}) {
    if (Reason reason = look(program)) return reason;
  }
  return in_images(program, true) ? in_images(program, false) : std::nullopt;
}

Reason danger(const Program& program, const Candidate& engine) {
  const auto stores_packs = [&](const Node& node) { return node.resamples || (node.multiplies && engine.compiles); };
  for (const Slot& slot : program.slots) {
    if (slot.use == Use::write && slot.layout.alignment() != Alignment{} &&
        std::ranges::any_of(program.nodes, stores_packs))
      return slot.name + " must be aligned to 16 bytes for this engine";
  }
  return in_images(program, engine.compiles);
}

}  // namespace cudnnxx::detail::builder
