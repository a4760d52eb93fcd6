// The function and the operands' types are chosen inside the kernel. Every thread takes the same branch, once for
// eight elements, and twelve kernels serve what would otherwise need thousands.
#include "device.cuh"
#include "kernels/pointwise.hpp"

namespace kernels {
namespace {

constexpr int vector_width = 8;

template <class T, int Width>
__device__ __forceinline__ Pack<T, Width> read(const Pointwise::Input& input, std::int64_t offset) {
  if (input.data == nullptr) return repeat<Width>(input.constant<T>());
  Pack<T, Width> values;
  dispatch(input.type, [&]<class Stored>(Stored) {
    const Stored* source = static_cast<const Stored*>(input.data) + offset;
    values = Width > 1 && input.strides[0] == 0 ? repeat<Width>(convert<T>(*source)) : load<T, Width>(source);
  });
  return values;
}

template <class T, int Arity, int Width>
__global__ void __launch_bounds__(block_size) pointwise(const __grid_constant__ Pointwise args, std::int64_t packs) {
  for (std::int64_t pack = first_item(); pack < packs; pack += item_step()) {
    std::int64_t offsets[Arity] = {};
    std::int64_t output_offset = 0;
    auto rest = static_cast<std::uint64_t>(pack * Width);
#pragma unroll 1
    for (int d = 0; d < args.rank; ++d) {
      const std::uint64_t above = d + 1 == args.rank ? 0 : rest / args.sizes[d];
      const auto position = static_cast<std::int64_t>(rest - (above * args.sizes[d]));
      rest = above;
      output_offset += position * args.output.strides[d];
#pragma unroll
      for (int k = 0; k < Arity; ++k) offsets[k] += position * args.inputs[k].strides[d];
    }

    Pack<T, Width> x[Pointwise::max_arity] = {};
#pragma unroll
    for (int k = 0; k < Arity; ++k) x[k] = read<T, Width>(args.inputs[k], offsets[k]);
    dispatch(args.function, [&]<class F>(F) {
      if constexpr (F::info.arity == Arity && (Real<T> || F::info.takes_integers)) {
#pragma unroll
        for (int i = 0; i < Width; ++i) x[0].lanes[i] = F::at(x[0].lanes[i], x[1].lanes[i], x[2].lanes[i]);
      }
    });
    dispatch(args.output.type,
             [&]<class Stored>(Stored) { store(static_cast<Stored*>(args.output.data) + output_offset, x[0]); });
  }
}

template <class T, int Width>
void launch_as(const Pointwise& args, const Queue& queue) {
  constexpr std::array by_arity{pointwise<T, 1, Width>, pointwise<T, 2, Width>, pointwise<T, 3, Width>};
  const FunctionInfo function = info(args.function);
  const std::int64_t packs = args.count() / Width;
  start(function.name, by_arity[function.arity - 1], blocks_for(packs), block_size, queue, args, packs);
}

template <class Operand>
bool moves_in_packs(const Operand& operand, int rank) {
  const auto keeps_alignment = [](std::int64_t stride) { return stride % vector_width == 0; };
  return operand.strides[0] == 1 &&
         is_aligned(operand.data, std::min<std::int64_t>(16, size_of(operand.type) * vector_width)) &&
         std::all_of(operand.strides.begin() + 1, operand.strides.begin() + rank, keeps_alignment);
}

bool vectorises(const Pointwise& args) {
  const auto fits = [&](const Pointwise::Input& input) {
    return input.data == nullptr || input.strides[0] == 0 || moves_in_packs(input, args.rank);
  };
  return (args.rank == 1 || args.sizes[0] % vector_width == 0) && moves_in_packs(args.output, args.rank) &&
         std::all_of(args.inputs.begin(), args.inputs.end(), fits);
}

/// The elements at the end of a one-dimensional problem that fill no whole pack.
Pointwise tail_of(Pointwise args) {
  const std::int64_t done = args.sizes[0] / vector_width * vector_width;
  args.sizes[0] -= done;
  args.output.data = static_cast<char*>(args.output.data) + (done * size_of(args.output.type));
  for (Pointwise::Input& input : args.inputs) {
    if (input.data == nullptr) continue;
    input.data = static_cast<const char*>(input.data) + (done * input.strides[0] * size_of(input.type));
  }
  return args;
}

}  // namespace

void launch(const Pointwise& args, const Queue& queue) {
  if (args.compute == Type::float64) return launch_as<double, 1>(args, queue);
  if (args.compute == Type::int64) return launch_as<std::int64_t, 1>(args, queue);
  // A small problem gains nothing from packs, and its tail would cost a second launch.
  if (args.count() < 4096 || !vectorises(args)) return launch_as<float, 1>(args, queue);
  launch_as<float, vector_width>(args, queue);
  if (args.rank == 1) launch_as<float, 1>(tail_of(args), queue);
}

}  // namespace kernels
