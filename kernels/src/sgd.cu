#include "device.cuh"
#include "kernels/sgd.hpp"

namespace kernels {
namespace {

constexpr int lanes = 4;
constexpr std::int64_t per_block = block_size * lanes;

/// Travels as the kernel's argument, so a launch needs no copy to the device and a graph holds all of it.
struct Batch {
  static constexpr int capacity = 64;

  SgdRule rule;
  const double* lr;
  const double* momentum;
  int size = 0;
  Sgd::Slot slots[capacity] = {};
  std::int64_t first_block[capacity + 1] = {};
  bool aligned[capacity] = {};
};

template <class T, int Width>
__device__ void update(const Batch& batch, const Sgd::Slot& slot, std::int64_t at) {
  using W = Wide<T>;
  T* const weights = static_cast<T*>(slot.weight) + at;
  auto weight = load<W, Width>(weights);
  const auto gradient = load<W, Width>(static_cast<const T*>(slot.gradient) + at);
  auto velocity = batch.rule.has_momentum ? load<W, Width>(static_cast<T*>(slot.velocity) + at) : repeat<Width>(W{0});
  const auto lr = static_cast<W>(*batch.lr);
  const auto momentum = static_cast<W>(*batch.momentum);
#pragma unroll
  for (int i = 0; i < Width; ++i)
    batch.rule.update(weight.lanes[i], gradient.lanes[i], velocity.lanes[i], lr, momentum);
  store(weights, weight);
  if (batch.rule.has_momentum) store(static_cast<T*>(slot.velocity) + at, velocity);
}

template <class T>
__global__ void __launch_bounds__(block_size) sgd(const __grid_constant__ Batch batch) {
  int owner = 0;
  for (int step = Batch::capacity / 2; step > 0; step /= 2) {
    if (owner + step < batch.size && batch.first_block[owner + step] <= blockIdx.x) owner += step;
  }
  const Sgd::Slot& slot = batch.slots[owner];
  const std::int64_t at = ((blockIdx.x - batch.first_block[owner]) * per_block) + (threadIdx.x * lanes);
  if (batch.aligned[owner] && at + lanes <= slot.count) return update<T, lanes>(batch, slot, at);
  for (std::int64_t i = at; i < at + lanes && i < slot.count; ++i) update<T, 1>(batch, slot, i);
}

}  // namespace

void launch(const Sgd& args, const Queue& queue) {
  for (std::size_t first = 0; first < args.slots.size(); first += Batch::capacity) {
    Batch batch{args.rule, args.lr, args.momentum};
    for (; batch.size < Batch::capacity && first + batch.size < args.slots.size(); ++batch.size) {
      const Sgd::Slot& slot = args.slots[first + batch.size];
      batch.slots[batch.size] = slot;
      batch.aligned[batch.size] = is_aligned(slot.weight) && is_aligned(slot.gradient) && is_aligned(slot.velocity);
      batch.first_block[batch.size + 1] = batch.first_block[batch.size] + ceil_div(slot.count, per_block);
    }
    const auto blocks = static_cast<unsigned>(batch.first_block[batch.size]);
    dispatch_real(args.type, [&]<class T>(T) { start("SGD", sgd<T>, blocks, block_size, queue, batch); });
  }
}

}  // namespace kernels
