// A formula on the CPU is the elementwise kernel, node by node, over stretches that stay in the cache.
#include "core/formula.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "cpu/cpu.hpp"
#include "kernels/pointwise.hpp"

namespace autograd::detail::cpu {

template <>
void run(const kernels::Pointwise& call);

namespace {

using kernels::Pointwise;
constexpr std::int64_t stretch = 2048;

/// Some rows of the grid's two innermost dimensions, or a part of one.
struct Tile {
  Shape start;
  std::int64_t columns = 0;
  std::int64_t rows = 0;
};

Pointwise::Output part_of(const FormulaCall::Array& array, const Tile& tile) {
  std::int64_t offset = 0;
  for (std::size_t d = 0; d < tile.start.size(); ++d) offset += tile.start[d] * array.strides[d];
  return {static_cast<char*>(array.data) + (offset * element_size(array.dtype)),
          kernel_type(array.dtype),
          {array.strides[0], array.strides.size() > 1 ? array.strides[1] : 0}};
}

void run_tile(const FormulaCall& call, const Tile& tile, std::vector<double>& memory) {
  const std::vector<Formula::Node>& nodes = call.formula.nodes;
  const auto held = [&](std::size_t node) {
    return Pointwise::Output{&memory[node * stretch], kernel_type(nodes[node].result), {1, tile.columns}};
  };
  const auto read = [](const Pointwise::Output& from) { return Pointwise::Input{from.data, from.type, from.strides}; };
  const auto start = [&](kernels::Function function, DType compute, const Pointwise::Output& output) {
    return Pointwise{.function = function,
                     .compute = kernel_type(compute),
                     .rank = 2,
                     .sizes = {tile.columns, tile.rows},
                     .output = output};
  };

  for (std::size_t n = 0; n < nodes.size(); ++n) {
    Pointwise step = start(nodes[n].function, nodes[n].compute, held(n));
    for (std::size_t k = 0; k < nodes[n].operands.size(); ++k) {
      const Formula::Operand& operand = nodes[n].operands[k];
      if (const auto* input = std::get_if<Formula::Input>(&operand)) {
        step.inputs[k] = read(part_of(call.inputs[input->index], tile));
      } else if (const auto* earlier = std::get_if<Formula::Earlier>(&operand)) {
        step.inputs[k] = read(held(earlier->node));
      } else {
        const auto& constant = std::get<Scalar>(operand);
        step.inputs[k] = {.real = constant.real(), .integer = nodes[n].compute == int64 ? constant.integer() : 0};
      }
    }
    run(step);
  }
  for (std::size_t k = 0; k < call.outputs.size(); ++k) {
    Pointwise step =
        start(kernels::Function::copy, compute_type(call.outputs[k].dtype), part_of(call.outputs[k], tile));
    step.inputs[0] = read(held(call.formula.outputs[k]));
    run(step);
  }
}

}  // namespace

template <>
void run(const FormulaCall& call) {
  const Shape& sizes = call.sizes;
  Shape extents(sizes.size(), 1);
  extents[0] = std::min(sizes[0], stretch);
  if (sizes.size() > 1) extents[1] = stretch / extents[0];
  std::int64_t tiles = 1;
  for (std::size_t d = 0; d < sizes.size(); ++d) tiles *= kernels::ceil_div(sizes[d], extents[d]);

#pragma omp parallel if (tiles * stretch > parallel_grain)
  {
    std::vector<double> memory(call.formula.nodes.size() * stretch);
    Tile tile{Shape(sizes.size())};
#pragma omp for schedule(static)
    for (std::int64_t index = 0; index < tiles; ++index) {
      std::int64_t rest = index;
      for (std::size_t d = 0; d < sizes.size(); ++d) {
        const std::int64_t count = kernels::ceil_div(sizes[d], extents[d]);
        tile.start[d] = rest % count * extents[d];
        rest /= count;
      }
      tile.columns = std::min(extents[0], sizes[0] - tile.start[0]);
      tile.rows = sizes.size() > 1 ? std::min(extents[1], sizes[1] - tile.start[1]) : 1;
      run_tile(call, tile, memory);
    }
  }
}

}  // namespace autograd::detail::cpu
