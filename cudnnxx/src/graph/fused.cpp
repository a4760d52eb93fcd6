#include "graph/fused.hpp"

#include <algorithm>
#include <limits>

#include "base/layouts.hpp"
#include "graph/lowering.hpp"
#include "graph/proven.hpp"

namespace cudnnxx::detail::builder {

namespace {

/// The operations, other than pointwise ones and reductions, that cuDNN fuses with each other.
constexpr std::pair<std::string_view, std::string_view> partners[]{
    {"matmul", "matmul"},
    {"batch_norm", "batch_norm"},
    {"batch_norm_backward", "batch_norm_backward"},
    {"convolve", "statistics"},
    {"convolve_backward_data", "batch_norm_weight_gradients"},
};

/// Whether a pointwise operation repeats an input along some of N and space, but not along all.
bool broadcasts_in_part(const Program& program, const Node& node) {
  const auto pixels = [&](std::size_t tensor) {
    const Layout& layout = program.tensors[tensor].layout;
    return layout.rank() < 2 ? 1 : layout.count() / layout.dim(1);
  };
  return node.axes == Axes::any && std::ranges::any_of(node.inputs, [&](std::size_t input) {
           return pixels(input) != 1 && pixels(input) != pixels(node.results[0]);
         });
}

/// What fused engines take for granted of an operand, and read or write far outside it if it is not so.
std::optional<std::string_view> irregularity(const Layout& layout, bool is_image) {
  std::vector<int> axes = axes_by_stride(layout);
  std::erase_if(axes, [&](int axis) { return layout.dim(axis) == 1; });
  std::ranges::sort(axes, {}, [&](int axis) { return layout.strides()[axis]; });
  const auto stride = [&](std::size_t i) { return layout.strides()[axes[i]]; };
  if (!axes.empty() && stride(0) > 1) return "has no stride of 1";
  for (std::size_t i = 2; is_image && i < axes.size(); ++i) {
    const bool follows = stride(i) == stride(i - 1) * layout.dim(axes[i - 1]);
    if (!follows && stride(i) * size_of(layout.type()) % Alignment::full != 0) return "has unaligned gaps";
  }
  return std::nullopt;
}

/// The same for a whole graph.
std::optional<std::string> irregularity(const Program& program) {
  const bool has_images = std::ranges::count(program.nodes, Axes::images, &Node::axes) > 0;
  for (const Tensor& tensor : program.tensors) {
    if (tensor.storage != Storage::operand) continue;
    if (const auto reason = irregularity(tensor.layout, has_images)) {
      return fmt::format("{} {}", tensor.layout.to_string(), *reason);
    }
  }
  for (const Node& node : program.nodes) {
    if (has_images && broadcasts_in_part(program, node)) {
      return fmt::format("cuDNN broadcasts the inputs of {} over all of N and space, or over none", node.kind());
    }
    const std::size_t least = node.axes == Axes::images && !node.multiplies ? Alignment::full : 4;
    for (const std::size_t input : node.inputs) {
      const Tensor& tensor = program.tensors[input];
      if (has_images && tensor.storage == Storage::operand && tensor.layout.alignment().bytes < least) {
        return fmt::format("{} must be aligned to {} bytes", tensor.layout.to_string(), least);
      }
    }
  }
  return std::nullopt;
}

/// Why cuDNN must not even be asked. A crash in its heuristics or a fault on the GPU ends the process, so it cannot be
/// left for a check to find.
std::optional<std::string> danger(const Program& program) {
  std::string earlier;
  for (const Node& node : program.nodes) {
    if (node.axes <= Axes::reduced) continue;
    const std::string kind = node.kind();
    if (!earlier.empty() &&
        std::ranges::count(partners, std::pair<std::string_view, std::string_view>{earlier, kind}) == 0) {
      return fmt::format("cuDNN does not fuse {} with {}", earlier, kind);
    }
    earlier = kind;
  }
  const bool normalizes = std::ranges::any_of(program.nodes, &Node::normalizes);
  for (const Tensor& tensor : program.tensors) {
    const Layout& layout = tensor.layout;
    if (std::max(layout.size(), layout.count()) > std::numeric_limits<std::int32_t>::max()) {
      return layout.to_string() + " spans 2^31 elements or more";
    }
    if (normalizes && !tensor.is_number() && layout.alignment() != Alignment{}) {
      return layout.to_string() + " must be aligned to 16 bytes in a graph that normalises";
    }
  }
  // A product alone has engines for any strides, and so have pointwise operations.
  const bool is_lone_product = program.nodes.size() == 1 && program.nodes[0].multiplies;
  return earlier.empty() || is_lone_product ? std::nullopt : irregularity(program);
}

/// Products and row norms have most engines at rank 3. Nothing if the program has that rank or cannot take it.
std::optional<Program> as_batches_of_matrices(Program program) {
  const auto keeps_axes = [](const Node& node) { return node.axes == Axes::images || node.counted_axis; };
  const int rank = program.tensors[program.nodes[0].results[0]].layout.rank();
  const bool multiplies = std::ranges::any_of(program.nodes, &Node::multiplies);
  if (rank < (multiplies ? 3 : 2) || rank == 3 || std::ranges::any_of(program.nodes, keeps_axes)) return std::nullopt;

  std::vector<std::int64_t> batch(rank - 2, 1);
  for (const Tensor& tensor : program.tensors) {
    if (tensor.is_number()) continue;
    if (tensor.layout.rank() != rank) return std::nullopt;
    for (int axis = 0; axis < rank - 2; ++axis) batch[axis] = std::max(batch[axis], tensor.layout.dim(axis));
  }
  for (Tensor& tensor : program.tensors) {
    if (tensor.is_number()) continue;
    const Layout& old = tensor.layout;
    std::vector<std::int64_t> dims{1, old.dim(rank - 2), old.dim(rank - 1)};
    std::vector<std::int64_t> strides{static_cast<std::int64_t>(old.size()), old.strides()[rank - 2],
                                      old.strides()[rank - 1]};
    for (int axis = rank - 3; axis >= 0; --axis) {
      if (old.dim(axis) == 1) continue;
      if (dims[0] == 1) strides[0] = old.strides()[axis];
      if (old.strides()[axis] != strides[0] * dims[0]) return std::nullopt;
      dims[0] *= old.dim(axis);
    }
    if (dims[0] != 1 && dims[0] != generator::volume(batch)) return std::nullopt;
    if (rank == 2) std::swap(dims[0], dims[1]), strides[0] = strides[1];
    tensor.layout = prefer_packed({old.type(), dims, strides, old.alignment()}, Order::channels_first);
  }
  return program;
}

}  // namespace

Program without_casts(Program program) {
  for (std::size_t i = 0; i < program.nodes.size(); ++i) {
    if (!program.nodes[i].is_cast) continue;
    const std::size_t from = program.nodes[i].inputs[0];
    const std::size_t to = program.nodes[i].results[0];
    const Layout& source = program.tensors[from].layout;
    const Layout& target = program.tensors[to].layout;
    if (program.tensors[from].storage != Storage::none) continue;

    const bool same = source.type() == target.type() && std::ranges::equal(source.strides(), target.strides());
    const bool exact = source.type() == target.type() || source.type() == CUDNN_DATA_FLOAT;
    if (!same && !(exact && program.uses(from) == 1)) continue;
    program.nodes.erase(program.nodes.begin() + static_cast<std::ptrdiff_t>(i--));
    for (Node& node : program.nodes) {
      std::ranges::replace(node.inputs, from, to);
      std::ranges::replace(node.results, from, to);
    }
  }
  return program;
}

std::vector<Candidate> fused_candidates(const Program& program, const Target& target, Search search) {
  const Program folded = without_casts(program);
  if (std::optional reason = danger(folded)) return {refusal(*reason)};
  std::vector<Candidate> engines = cudnn_candidates(folded, target, search);
  bool is_listed = is_proven(folded);
  const auto is_usable = [](const Candidate& engine) { return !engine.fault; };
  const auto try_form = [&](const std::optional<Program>& form) {
    if (!form || std::ranges::any_of(engines, is_usable)) return;
    if (std::vector others = cudnn_candidates(*form, target, search); std::ranges::any_of(others, is_usable)) {
      engines = std::move(others);
      is_listed = false;
    }
  };
  try_form(as_batches_of_matrices(folded));
  if (folded.nodes.size() != program.nodes.size()) try_form(program);

  const bool reduces = std::ranges::count(program.nodes, Axes::reduced, &Node::axes) > 0;
  for (Candidate& engine : engines) {
    // A check compiles beside such an engine, and adds little to its time.
    engine.is_unproven = !is_listed || engine.compiles;
    // They add with atomics, and their notes do not say so.
    engine.numerics.nondeterministic |= reduces;
  }
  return engines;
}

}  // namespace cudnnxx::detail::builder
