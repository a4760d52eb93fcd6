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
  for (std::size_t i = 1; i < axes.size(); ++i) {
    if (stride(i) != stride(i - 1) * layout.dim(axes[i - 1]) &&
        stride(i) * size_of(layout.type()) % Alignment::full != 0) {
      return true;
    }
  }
  return false;
}

/// A product alone does, unless it rounds to bytes or is a convolution on an engine that compiles.
bool bears_any_operands(const Program& program, bool compiles) {
  const Node& node = program.nodes[0];
  return program.nodes.size() == 1 && node.multiplies && size_of(program.tensors[node.results[0]].layout.type()) > 1 &&
         !(compiles && program.has_images());
}

/// After a forward convolution alone, the precompiled engines fault only on the operands of the pointwise operations,
/// and those that compile only on the others. In any other graph of images, both may fault on either.
Reason in_images(const Program& program, bool compiles) {
  if (!program.has_images() || bears_any_operands(program, compiles)) return std::nullopt;
  const Node& first = program.nodes[0];
  const auto is_pointwise = [](const Node& node) { return node.axes == Axes::any; };
  const bool is_epilogue =
      first.kind() == "convolve" && std::ranges::all_of(std::span{program.nodes}.subspan(1), is_pointwise);
  for (std::size_t id = 0; id < program.tensors.size(); ++id) {
    const Layout& layout = program.tensors[id].layout;
    if (program.tensors[id].is_number()) continue;
    if (layout.alignment() != Alignment{} && program.uses(id) > 0) {
      const auto as_factor = static_cast<std::size_t>(std::ranges::count(first.inputs, id));
      if (!is_epilogue || (compiles ? as_factor > 0 : as_factor < program.uses(id))) {
        return layout.to_string() + " must be aligned to 16 bytes in a graph of images";
      }
    }
    if ((!is_epilogue || compiles) && has_odd_gaps(layout)) {
      return layout.to_string() + " has gaps that are not aligned to 16 bytes";
    }
  }
  return std::nullopt;
}

Reason in_tensors(const Program& program, bool compiles) {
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
    if (tensor.is_number() || bears_any_operands(program, compiles)) continue;
    if (layout.type() == CUDNN_DATA_INT64) return "cuDNN can cut an int64 to 32 bits";
    if (normalizes && (layout.alignment() != Alignment{} || layout.size() > layout.count())) {
      return layout.to_string() + " must be aligned to 16 bytes and have no gaps in a graph that normalises";
    }
    if (const std::vector axes = long_axes(layout); !axes.empty() && layout.strides()[axes[0]] > 1) {
      return layout.to_string() + " has no stride of 1";
    }
  }
  return std::nullopt;
}

/// An engine that compiles a product stores 4 bytes at once, and 16 if it reads a tensor of the output's size.
Reason in_outputs(const Program& program, bool compiles) {
  const bool resamples = std::ranges::any_of(program.nodes, &Node::resamples);
  const bool multiplies = compiles && std::ranges::any_of(program.nodes, &Node::multiplies);
  if (!resamples && (!multiplies || bears_any_operands(program, true))) return std::nullopt;
  for (const Slot& slot : program.slots) {
    const auto is_as_large = [&](std::size_t id) {
      return program.tensors[id].storage == Storage::operand &&
             program.tensors[id].layout.count() == slot.layout.count();
    };
    const auto reads_as_much = [&](const Node& node) {
      return node.axes == Axes::any && std::ranges::any_of(node.inputs, is_as_large);
    };
    const std::size_t bytes = resamples || std::ranges::any_of(program.nodes, reads_as_much) ? Alignment::full : 4;
    if (slot.use == Use::write && slot.layout.alignment().bytes < bytes)
      return fmt::format("{} must be aligned to {} bytes for this engine", slot.name, bytes);
  }
  return std::nullopt;
}

}  // namespace

Reason danger(const Program& program) {
  if (Reason reason = danger_in_operations(program)) return reason;
  if (Reason reason = in_broadcasts(program)) return reason;
  if (Reason reason = in_tensors(program, false)) return reason;
  return in_images(program, true) ? in_images(program, false) : std::nullopt;
}

Reason danger(const Program& program, const Candidate& engine) {
  if (Reason reason = in_outputs(program, engine.compiles)) return reason;
  if (Reason reason = danger_in_operations(program, engine)) return reason;
  if (Reason reason = in_tensors(program, engine.compiles)) return reason;
  return in_images(program, engine.compiles);
}

}  // namespace cudnnxx::detail::builder
