// The function and the operands' types are chosen inside the kernel. Every thread takes the same branch, once for
// eight elements, and a few kernels serve what would otherwise need thousands.
#include "device.cuh"
#include "kernels/pointwise.hpp"

namespace kernels {
namespace {

constexpr int vector_width = 8;

/// Where one element lies in each input and in the output.
template <int Arity>
struct Offsets {
  std::int64_t inputs[Arity] = {};
  std::int64_t output = 0;

  __device__ __forceinline__ void advance(const Pointwise& args, int d, std::uint64_t steps) {
    output += static_cast<std::int64_t>(steps) * args.output.strides[d];
#pragma unroll
    for (int k = 0; k < Arity; ++k) inputs[k] += static_cast<std::int64_t>(steps) * args.inputs[k].strides[d];
  }
};

template <int Arity>
__device__ __forceinline__ Offsets<Arity> locate(const Pointwise& args, std::uint64_t element) {
  Offsets<Arity> offsets;
  if (args.rank == 1) {
    offsets.advance(args, 0, element);
    return offsets;
  }
#pragma unroll 1
  for (int d = 0; d + 1 < args.rank; ++d) {
    const std::uint64_t above = element / args.sizes[d];
    offsets.advance(args, d, element - (above * args.sizes[d]));
    element = above;
  }
  offsets.advance(args, args.rank - 1, element);
  return offsets;
}

/// Functions whose code is too long to repeat for each lane.
constexpr bool is_long(Function function) {
  using enum Function;
  return function == sin || function == cos || function == pow || function == floor_divide || function == remainder;
}

template <class F, class T>
__device__ __noinline__ T call(T a, T b, T c) {
  return F::at(a, b, c);
}

/// Replaces `x[0]` with the function of `x`.
template <int Arity, class T, int Width>
__device__ __forceinline__ void compute(Function function, Pack<T, Width> (&x)[Pointwise::max_arity]) {
  dispatch(function, [&]<Function Row>(Definition<Row>) {
    using F = Definition<Row>;
    if constexpr (F::info.arity == Arity && (Real<T> || F::info.takes_integers())) {
#pragma unroll
      for (int i = 0; i < Width; ++i) {
        if constexpr (Width > 1 && is_long(Row)) {
          x[0].lanes[i] = call<F>(x[0].lanes[i], x[1].lanes[i], x[2].lanes[i]);
        } else {
          x[0].lanes[i] = F::at(x[0].lanes[i], x[1].lanes[i], x[2].lanes[i]);
        }
      }
    }
  });
}

template <class T, int Arity>
__global__ void __launch_bounds__(block_size) by_elements(const __grid_constant__ Pointwise args, std::int64_t count) {
  for (std::int64_t i = first_item(); i < count; i += item_step()) {
    const Offsets<Arity> at = locate<Arity>(args, i);
    Pack<T, 1> x[Pointwise::max_arity] = {};
#pragma unroll
    for (int k = 0; k < Arity; ++k) {
      const Pointwise::Input& input = args.inputs[k];
      x[k].lanes[0] = input.constant<T>();
      if (input.data == nullptr) continue;
      dispatch(input.type,
               [&]<class Stored>(Stored) { x[k] = load<T, 1>(static_cast<const Stored*>(input.data) + at.inputs[k]); });
    }
    compute<Arity>(args.function, x);
    dispatch(args.output.type,
             [&]<class Stored>(Stored) { store(static_cast<Stored*>(args.output.data) + at.output, x[0]); });
  }
}

/// The types that move in packs.
constexpr bool is_packed(Type type) { return type != Type::int32 && type != Type::int64 && type != Type::float64; }

template <class Body>
__device__ __forceinline__ void dispatch_packed(Type type, const Body& body) {
  if (type == Type::bfloat16) return body(BFloat16{});
  if (type == Type::float32) return body(float{});
  if (type == Type::float16) return body(Half{});
  type == Type::boolean ? body(bool{}) : body(std::uint8_t{});
}

/// A pack of reals as it lay in memory. It is converted apart from its load, so that a thread starts all of its loads
/// before it waits for any.
struct Bits {
  uint4 low;
  uint4 high;
  std::int64_t offset;

  __device__ __forceinline__ void fetch(const Pointwise::Input& input, std::int64_t at) {
    offset = at;
    if (!is_fetched(input)) return;
    const bool is_float = input.type == Type::float32;
    const auto* source =
        reinterpret_cast<const uint4*>(static_cast<const char*>(input.data) + (at * (is_float ? 4 : 2)));
    low = source[0];
    if (is_float) high = source[1];
  }

  __device__ __forceinline__ Pack<float, vector_width> widen(const Pointwise::Input& input) const {
    Pack<float, vector_width> values;
    if (!is_fetched(input)) {
      if (input.data == nullptr) return repeat<vector_width>(input.constant<float>());
      if (input.strides[0] != 0)
        return load<float, vector_width>(static_cast<const std::uint8_t*>(input.data) + offset);
      dispatch_packed(input.type, [&]<class Stored>(Stored) {
        values = repeat<vector_width>(convert<float>(static_cast<const Stored*>(input.data)[offset]));
      });
      return values;
    }
    const unsigned words[]{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    const auto unpack = [&](const auto& lane) {
#pragma unroll
      for (int i = 0; i < vector_width; ++i) values.lanes[i] = lane(i);
    };
    if (input.type == Type::bfloat16) {
      unpack([&](int i) { return __uint_as_float(i % 2 == 0 ? words[i / 2] << 16U : words[i / 2] & 0xffff0000U); });
    } else if (input.type == Type::float32) {
      unpack([&](int i) { return __uint_as_float(words[i]); });
    } else {
      unpack([&](int i) { return convert<float>(Half{static_cast<std::uint16_t>(words[i / 2] >> (i % 2 * 16))}); });
    }
    return values;
  }

 private:
  static __device__ __forceinline__ bool is_fetched(const Pointwise::Input& input) {
    return input.strides[0] != 0 && input.type >= Type::float16;
  }
};

/// One load a thread would leave too few bytes in flight, so a function of one operand takes two packs.
template <int Arity>
constexpr int packs_per_thread = Arity == 1 ? 2 : 1;

template <int Arity>
__global__ void __launch_bounds__(block_size) by_packs(const __grid_constant__ Pointwise args, std::int64_t packs) {
  constexpr int taken = packs_per_thread<Arity>;
  const std::int64_t first = (std::int64_t{blockIdx.x} * block_size * taken) + threadIdx.x;
  Bits bits[taken][Arity];
  std::int64_t targets[taken];
#pragma unroll
  for (int p = 0; p < taken; ++p) {
    if (first + (p * block_size) >= packs) break;
    const Offsets<Arity> at = locate<Arity>(args, (first + (p * block_size)) * vector_width);
    targets[p] = at.output;
#pragma unroll
    for (int k = 0; k < Arity; ++k) bits[p][k].fetch(args.inputs[k], at.inputs[k]);
  }

  // Not unrolled, which would double the code of every function.
#pragma unroll 1
  for (int p = 0; p < taken && first + (p * block_size) < packs; ++p) {
    Pack<float, vector_width> x[Pointwise::max_arity] = {};
#pragma unroll
    for (int k = 0; k < Arity; ++k) x[k] = bits[0][k].widen(args.inputs[k]);
    compute<Arity>(args.function, x);
    dispatch_packed(args.output.type,
                    [&]<class Stored>(Stored) { store(static_cast<Stored*>(args.output.data) + targets[0], x[0]); });
    static_assert(taken <= 2 && (taken == 1 || Arity == 1));
    bits[0][0] = bits[taken - 1][0];
    targets[0] = targets[taken - 1];
  }
}

/// A small problem of floats side by side. Its cost is the launch, which grows with the arguments and the code.
struct Flat {
  Function function;
  int count;
  const float* inputs[Pointwise::max_arity];
  float constants[Pointwise::max_arity];
  float* output;
};

template <int Arity>
__global__ void __launch_bounds__(block_size) flat(const Flat args) {
  const int i = static_cast<int>((blockIdx.x * block_size) + threadIdx.x);
  if (i >= args.count) return;
  Pack<float, 1> x[Pointwise::max_arity] = {};
#pragma unroll
  for (int k = 0; k < Arity; ++k) x[k].lanes[0] = args.inputs[k] != nullptr ? args.inputs[k][i] : args.constants[k];
  compute<Arity>(args.function, x);
  args.output[i] = x[0].lanes[0];
}

bool is_flat(const Pointwise& args) {
  const auto fits = [&](const auto& operand) {
    return operand.data == nullptr ||
           (operand.type == Type::float32 && (operand.strides[0] == 1 || args.sizes[0] == 1));
  };
  return args.rank == 1 && fits(args.output) && std::all_of(args.inputs.begin(), args.inputs.end(), fits);
}

void launch_flat(const Pointwise& args, const Queue& queue) {
  Flat problem{args.function, static_cast<int>(args.sizes[0]), {}, {}, static_cast<float*>(args.output.data)};
  for (int k = 0; k < Pointwise::max_arity; ++k) {
    problem.inputs[k] = static_cast<const float*>(args.inputs[k].data);
    problem.constants[k] = args.inputs[k].constant<float>();
  }
  constexpr std::array by_arity{flat<1>, flat<2>, flat<3>};
  const FunctionInfo function = info(args.function);
  start(function.name, by_arity[function.arity - 1], blocks_for(problem.count), block_size, queue, problem);
}

template <class T>
void launch_by_elements(const Pointwise& args, const Queue& queue) {
  constexpr std::array by_arity{by_elements<T, 1>, by_elements<T, 2>, by_elements<T, 3>};
  const FunctionInfo function = info(args.function);
  start(function.name, by_arity[function.arity - 1], blocks_for(args.count()), block_size, queue, args, args.count());
}

template <int Arity>
void launch_by_packs(const Pointwise& args, const Queue& queue) {
  const std::int64_t packs = args.count() / vector_width;
  const auto blocks = static_cast<unsigned>(ceil_div(packs, block_size * packs_per_thread<Arity>));
  start(info(args.function).name, by_packs<Arity>, blocks, block_size, queue, args, packs);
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
    return input.data == nullptr ||
           (is_packed(input.type) && (input.strides[0] == 0 || moves_in_packs(input, args.rank)));
  };
  return (args.rank == 1 || args.sizes[0] % vector_width == 0) && is_packed(args.output.type) &&
         moves_in_packs(args.output, args.rank) && std::all_of(args.inputs.begin(), args.inputs.end(), fits);
}

/// Whether an integer problem only moves or compares bytes, which float does as exactly, and in packs.
bool is_exact_in_float(const Pointwise& args) {
  using enum Function;
  constexpr std::array functions{copy, where, eq, ne, lt, le, gt, ge, logical_and, logical_or, logical_xor};
  const auto is_byte = [](const Pointwise::Input& input) {
    return input.data != nullptr ? size_of(input.type) == 1 : input.integer >= 0 && input.integer <= UINT8_MAX;
  };
  return std::find(functions.begin(), functions.end(), args.function) != functions.end() &&
         std::all_of(args.inputs.begin(), args.inputs.end(), is_byte);
}

Pointwise in_float(Pointwise args) {
  args.compute = Type::float32;
  for (Pointwise::Input& input : args.inputs) input.real = static_cast<double>(input.integer);
  return args;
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
  if (args.compute == Type::float64) return launch_by_elements<double>(args, queue);
  if (args.compute == Type::int64) {
    return is_exact_in_float(args) ? launch(in_float(args), queue) : launch_by_elements<std::int64_t>(args, queue);
  }
  // A small problem gains nothing from packs, and its tail would cost a second launch.
  const bool is_small = args.count() < 4096;
  if (is_small && is_flat(args)) return launch_flat(args, queue);
  if (is_small || !vectorises(args)) return launch_by_elements<float>(args, queue);
  constexpr std::array by_arity{launch_by_packs<1>, launch_by_packs<2>, launch_by_packs<3>};
  by_arity[info(args.function).arity - 1](args, queue);
  if (args.rank == 1) launch_by_elements<float>(tail_of(args), queue);
}

}  // namespace kernels
