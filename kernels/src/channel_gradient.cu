#include "channels.cuh"

namespace kernels {
namespace channels {
namespace {

/// What a kernel does beyond the plain case. Each costs registers, so each is a kernel of its own.
enum class Extra { nothing, addend, regate, twin };

/// One pack of each array that a gradient reads.
template <class T>
struct Incoming {
  Pack<T, pack> dy, x, addend, twin_x;
  unsigned bits;
};

template <class T, Extra With, class Args>
__device__ __forceinline__ Incoming<T> incoming(const Args& args, std::int64_t at) {
  Incoming<T> held{fetch<T>(args.dy, at), fetch<T>(args.norm.x, at), {}, {}, 0xffU};
  if (With != Extra::regate && args.gate.mask != nullptr) held.bits = args.gate.mask[at];
  if (With == Extra::twin) held.twin_x = fetch<T>(args.twin.x, at);
  return held;
}

template <Extra With>
struct Gate {
  Floats scale{};
  Floats shift{};

  __device__ Gate(const ChannelGate& gate, const ChannelGrid& grid) {
    if (With != Extra::regate) return;
    scale = own(gate.affine, grid);
    shift = own(gate.affine, grid, 1);
  }

  /// With the same bits as the forward pass had.
  __device__ float normalised(float x, int i) const { return fmaf(x, scale.lanes[i], shift.lanes[i]); }

  __device__ bool stops(unsigned bits, float x, int i) const {
    return With == Extra::regate ? normalised(x, i) <= 0 : ((bits >> i) & 1U) == 0;
  }
};

template <Extra With>
constexpr int sum_count = With == Extra::twin ? 3 : 2;

template <class T, Extra With>
__global__ void __launch_bounds__(block_size, 2) sum_gradients(const ChannelGradientSums args, float* partials) {
  follow();
  Floats sums[sum_count<With>]{};
  if (own_channel() < args.grid.channels) {
    const bool adds = With == Extra::addend || (With == Extra::twin && args.addend != nullptr);
    const Gate<With> gate{args.gate, args.grid};
    const Floats mean = own(args.norm.mean, args.grid);
    const Floats twin_mean = With == Extra::twin ? own(args.twin.mean, args.grid) : Floats{};
    sweep<T, true, With == Extra::twin>(
        args.grid,
        [&](std::int64_t at) {
          Incoming<T> held = incoming<T, With>(args, at);
          if (adds) held.addend = fetch<T>(args.addend, at);
          return held;
        },
        [&](std::int64_t at, const Incoming<T>& held) {
          Floats g;
#pragma unroll
          for (int i = 0; i < pack; ++i) {
            const auto x = convert<float>(held.x.lanes[i]);
            auto dy = convert<float>(held.dy.lanes[i]);
            // The sums are of g as it is stored, so that dx sums to zero.
            if (adds) dy = convert<float>(convert<T>(dy + convert<float>(held.addend.lanes[i])));
            g.lanes[i] = gate.stops(held.bits, x, i) ? 0 : dy;
            sums[0].lanes[i] += g.lanes[i];
            sums[1].lanes[i] += g.lanes[i] * (x - mean.lanes[i]);
            if constexpr (With == Extra::twin) {
              sums[2].lanes[i] += g.lanes[i] * (convert<float>(held.twin_x.lanes[i]) - twin_mean.lanes[i]);
            }
          }
          if (args.g != nullptr) store(static_cast<T*>(args.g) + (at * pack), g);
        });
  }
  store_partials(sums, args.grid, partials);
}

template <int Sums>
__global__ void __launch_bounds__(block_size)
    finish_gradients(const ChannelGradientSums args, const float* partials, int parts) {
  follow();
  double sums[Sums]{};
  if (!total_partials(sums, partials, parts, args.grid)) return;
  args.finish<float>(args.norm, totalled_channel(), sums[0], sums[1]);
  if constexpr (Sums == 3) args.finish<float>(args.twin, totalled_channel(), sums[0], sums[2]);
}

struct NormCoefficients {
  Floats of_g, of_x, constant;

  __device__ NormCoefficients(const ChannelGradient::Norm& norm, const ChannelGrid& grid)
      : of_g(own(norm.coefficients, grid)),
        of_x(own(norm.coefficients, grid, 1)),
        constant(own(norm.coefficients, grid, 2)) {}

  __device__ float dx(float g, float x, int i) const {
    return (g * of_g.lanes[i]) + ((x * of_x.lanes[i]) + constant.lanes[i]);
  }
};

template <class T, Extra With>
__global__ void __launch_bounds__(block_size, 2) input_gradient(const ChannelGradient args) {
  follow();
  if (own_channel() >= args.grid.channels) return;
  const Gate<With> gate{args.gate, args.grid};
  const NormCoefficients norm{args.norm, args.grid};
  const NormCoefficients twin{With == Extra::twin ? args.twin : args.norm, args.grid};
  auto* const second = static_cast<T*>(With == Extra::twin ? args.twin.dx : args.y);
  sweep<T, false, With == Extra::twin>(
      args.grid, [&](std::int64_t at) { return incoming<T, With>(args, at); },
      [&](std::int64_t at, const Incoming<T>& held) {
        Floats dx;
        Floats other;
#pragma unroll
        for (int i = 0; i < pack; ++i) {
          const auto x = convert<float>(held.x.lanes[i]);
          const bool stops = gate.stops(held.bits, x, i);
          const float g = stops ? 0 : convert<float>(held.dy.lanes[i]);
          dx.lanes[i] = norm.dx(g, x, i);
          if (With == Extra::regate) other.lanes[i] = stops ? 0 : gate.normalised(x, i);
          if (With == Extra::twin) other.lanes[i] = twin.dx(g, convert<float>(held.twin_x.lanes[i]), i);
        }
        store(static_cast<T*>(args.norm.dx) + (at * pack), dx);
        if (With != Extra::nothing && second != nullptr) store(second + (at * pack), other);
      });
}

template <class T, Extra With>
void launch_sums_with(const ChannelGradientSums& args, const Queue& queue) {
  constexpr int sums = sum_count<With>;
  auto* const partials = static_cast<float*>(queue.scratch);
  const auto [grid, block] = shape_for<T>(sum_gradients<T, With>, args.grid, most_summing_blocks<sums>);
  start_early("channel gradient sum", sum_gradients<T, With>, grid, block, queue, args, partials);
  start_early("channel gradient total", finish_gradients<sums>, args.grid.channels / pack, totalling_block, queue, args,
              partials, static_cast<int>(grid.y));
}

template <class T>
void launch_sums(const ChannelGradientSums& args, const Queue& queue) {
  if (args.twin.x != nullptr) return launch_sums_with<T, Extra::twin>(args, queue);
  if (args.gate.affine != nullptr) return launch_sums_with<T, Extra::regate>(args, queue);
  if (args.addend != nullptr) return launch_sums_with<T, Extra::addend>(args, queue);
  launch_sums_with<T, Extra::nothing>(args, queue);
}

template <class T>
void launch_gradient(const ChannelGradient& args, const Queue& queue) {
  auto kernel = args.gate.affine != nullptr ? input_gradient<T, Extra::regate> : input_gradient<T, Extra::nothing>;
  if (args.twin.x != nullptr) kernel = input_gradient<T, Extra::twin>;
  const auto [grid, block] = shape_for<T>(kernel, args.grid);
  start_early("channel gradient", kernel, grid, block, queue, args);
}

}  // namespace
}  // namespace channels

void launch(const ChannelGradientSums& args, const Queue& queue) {
  channels::dispatch_narrow_or_float(args.grid.type, [&]<class T>(T) { channels::launch_sums<T>(args, queue); });
}

void launch(const ChannelGradient& args, const Queue& queue) {
  channels::dispatch_narrow_or_float(args.grid.type, [&]<class T>(T) { channels::launch_gradient<T>(args, queue); });
}

}  // namespace kernels
