// cuDNN's fused engines take a regular graph for granted, and are offered for others too. Each rule here answers a
// crash or a fault that was measured on Hopper.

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

/// Of a convolution with a factor that is computed in the same graph.
Reason in_prologue(const Program& program, const Node& node) {
  const auto* const convolution = node.subject ? std::get_if<ConvolutionProblem>(&*node.subject) : nullptr;
  if (convolution == nullptr) return std::nullopt;
  const auto is_bytes = [](const Tensor& tensor) {
    return size_of(tensor.layout.type()) == 1 && tensor.layout.type() != CUDNN_DATA_BOOLEAN;
  };
  for (const std::size_t id : node.inputs) {
    if (std::ranges::none_of(program.nodes,
                             [&](const Node& other) { return std::ranges::count(other.results, id) > 0; }))
      continue;
    const Layout& factor = program.tensors[id].layout;
    if (is_float8(factor.type()))
      return "cuDNN can hang on a convolution whose FP8 factor is computed in the same graph";
    if (factor.strides()[1] != 1 && factor.dim(1) > 1)
      return "cuDNN can hang on a convolution whose computed factor is not channels-last";
    if (convolution->convolution.groups > 1 && std::ranges::any_of(program.tensors, is_bytes))
      return "a grouped convolution with a computed factor takes no 8-bit type";
  }
  return std::nullopt;
}

/// Of an operation whose sums over the batch cuDNN writes by itself.
Reason in_epilogue(const Program& program, const Node& node) {
  const std::string kind = node.kind();
  if ((kind == "layer_norm_backward" || kind == "rms_norm_backward") && program.nodes.size() > 1)
    return kind + " is fused with nothing";
  const auto is_final = [&](std::size_t id) {
    return program.uses(id) == 0 && program.tensors[id].layout.type() == CUDNN_DATA_FLOAT;
  };
  if ((kind == "statistics" || kind == "batch_norm_weight_gradients") && !std::ranges::all_of(node.results, is_final))
    return "the results of " + kind + " must be in float, and go to no other operation";
  return std::nullopt;
}

Reason in_operations(const Program& program) {
  std::string earlier;
  for (const Node& node : program.nodes) {
    if (!node.lower) return node.kind() + " runs only in steps";
    if (node.is_grouped && !is_plainly_grouped(program)) {
      return "cuDNN is given a grouped product only alone, packed and aligned, with its weights by columns";
    }
    if (node.axes <= Axes::reduced) continue;
    const std::string kind = node.kind();
    if (!earlier.empty() &&
        std::ranges::count(partners, std::pair<std::string_view, std::string_view>{earlier, kind}) == 0) {
      return fmt::format("cuDNN does not fuse {} with {}", earlier, kind);
    }
    earlier = kind;
    if (Reason reason = in_prologue(program, node)) return reason;
    if (Reason reason = in_epilogue(program, node)) return reason;
    const Tensor& x = program.tensors[node.inputs[0]];
    if (node.resamples && (&node != program.nodes.data() || x.layout.alignment() != Alignment{})) {
      return kind + " must come first, and its input be aligned to 16 bytes";
    }
    const bool is_one_row = x.layout.count() == static_cast<std::size_t>(x.layout.dims().back());
    if (node.normalizes && is_one_row && program.nodes.size() > 1) return kind + " of one row is fused with nothing";
  }
  return std::nullopt;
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

/// It has engines for any operands.
bool is_lone_product(const Program& program) { return program.nodes.size() == 1 && program.nodes[0].multiplies; }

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

Reason danger(const Program& program, const Candidate& engine) { return in_images(program, engine.compiles); }

}  // namespace cudnnxx::detail::builder
