#include "graph/safety.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "graph/arrangement.hpp"

namespace cudnnxx::detail::builder {

namespace {

bool same_order(const Layout& a, const Layout& b) {
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.dim(axis) > 1 && a.strides()[axis] != b.strides()[axis]) return false;
  }
  return true;
}

void refuse_unsafe_layouts(const Program& program) {
  const auto refuse_unless = [](bool condition, const Layout& layout, std::string_view reason) {
    if (!condition) throw NotSupported{fmt::format("{} {}", layout.to_string(), reason), Location::current()};
  };
  for (const Tensor& tensor : program.tensors) {
    const Layout& layout = tensor.layout;
    refuse_unless(std::max(layout.size(), layout.count()) <= std::numeric_limits<std::int32_t>::max(), layout,
                  "spans 2^31 elements or more");
  }
  if (std::ranges::none_of(program.nodes, &Node::normalizes)) return;
  for (const auto& [name, layout, use, sample] : program.slots) {
    if (use == Use::host_scalar) continue;
    refuse_unless(layout.alignment() == Alignment{} && layout.size() == layout.count(), layout,
                  "must be packed and aligned to 16 bytes in a graph that normalises");
    for (const Slot& other : program.slots) {
      refuse_unless(!std::ranges::equal(layout.dims(), other.layout.dims()) || same_order(layout, other.layout), layout,
                    "must have the strides of the other operands of its shape in a graph that normalises");
    }
  }
}

/// Throws `NotSupported` for a repeated operand that cuDNN accepts in a batch of matrices and then misreads: its
/// pointwise kernels take a row or a column from each matrix whether or not the operand has one for each, and take
/// one value for each matrix as one for all. The bias of a matrix product, one row for all, is read properly.
void refuse_unsafe_repetition(const Program& program, const Arrangement& arrangement) {
  const Axes axes = std::ranges::max_element(program.nodes, {}, &Node::axes)->axes;
  const bool has_product = std::ranges::any_of(program.nodes, &Node::multiplies);
  if (axes == Axes::images || (axes != Axes::any && !has_product)) return;
  const auto matrix_size = [](const Layout& l) { return l.dim(l.rank() - 2) * l.dim(l.rank() - 1); };
  const auto matrices = [&](const Layout& l) { return static_cast<std::int64_t>(l.count()) / matrix_size(l); };

  std::int64_t batch = 1;
  for (const Node& node : program.nodes) {
    const Tensor& result = program.tensors[node.results[0]];
    batch = std::max(batch, matrices(arrangement.of(result.layout)));
  }
  for (const Node& node : program.nodes) {
    for (const std::size_t id : node.inputs) {
      const Tensor& tensor = program.tensors[id];
      if (batch == 1 || node.multiplies || tensor.layout.count() == 1) continue;
      const Layout layout = arrangement.of(tensor.layout);
      const bool is_bias = has_product && std::cmp_equal(layout.count(), layout.dim(layout.rank() - 1));
      if (is_bias || (matrices(layout) == batch && matrix_size(layout) > 1)) continue;
      throw NotSupported{
          fmt::format("cuDNN would misread {} where {} repeats it", tensor.layout.to_string(), node.name),
          Location::current()};
    }
  }
}

}  // namespace

void refuse_if_unsafe(const Program& program) {
  refuse_unsafe_layouts(program);
  refuse_unsafe_repetition(program, Arrangement{program});
}

}  // namespace cudnnxx::detail::builder
