// Programs that no pass knows by name.
#pragma once

#include "compile/rewrites.hpp"

namespace blocks {

using Block = std::function<Tensor(const Tensor&, const Tensors&)>;
constexpr ag::ReduceOptions kept{.keepdim = true};
constexpr auto channels_last = ag::MemoryFormat::channels_last;

struct Case {
  std::string name;
  double most;  ///< Of the bytes that both passes move, in units of the input's.
  bool takes_images;
  Block block;
};

std::vector<Case> cases();

/// For large matrices: a norm and a residual whose operands lie in different orders.
Tensor mixed_orders(const Tensor& x, const Tensors& p);

/// For matrices of 16 columns: blocks whose masks are stored as bits, and read at one element or under a padding.
std::vector<Block> partly_read_masks();

/// A step in which the block's input and incoming gradient come from kernels that nothing fuses with.
MakeStep step_for(const Block& block, const Shape& shape, ag::TensorOptions options, ag::MemoryFormat format);

/// The first `count`, unless CUDNNXX_TEST_PROGRAMS names others.
std::vector<unsigned> seeds(unsigned count);

/// Ops of every kind that is fused, drawn from `seed`, and then the gradients of the leaves.
Tensors random_program(unsigned seed, ag::TensorOptions options);

}  // namespace blocks
