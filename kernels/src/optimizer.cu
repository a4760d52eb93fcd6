#include "kernels/bookkeeping.hpp"
#include "kernels/optimizer.hpp"
#include "multi_tensor.cuh"

namespace kernels {
namespace {

/// Four packs a thread, which spreads the cost of finding the tensor.
template <class T>
constexpr std::int64_t per_block = 4 * block_size * widest<Wide<T>>;

/// As many as fit without spilling registers.
template <class T>
constexpr int update_blocks = std::is_same_v<T, double> ? 2 : 5;

struct SettingsList {
  Update::Settings of[batch_capacity];
};

/// One block of one thread for each tensor.
template <class W>
__global__ void begin_steps(const __grid_constant__ SettingsList list, Update::Control control, Step<W>* steps) {
  steps[blockIdx.x] = control.begin<W>(list.of[blockIdx.x]);
}

template <class T, int Width>
__device__ __forceinline__ Pack<Wide<T>, Width> load_gradient(const Update::Arrays& arrays, std::int64_t at) {
  if constexpr (std::is_same_v<T, float>) {
    if (arrays.gradient_type == Type::float16) return load<T, Width>(static_cast<const Half*>(arrays.gradient) + at);
    if (arrays.gradient_type == Type::bfloat16) {
      return load<T, Width>(static_cast<const BFloat16*>(arrays.gradient) + at);
    }
  }
  return load<Wide<T>, Width>(static_cast<const T*>(arrays.gradient) + at);
}

template <class T, int Width>
__device__ __forceinline__ void update_pack(const Step<Wide<T>>& step, const Update::Arrays& arrays, std::int64_t at) {
  using W = Wide<T>;
  // Nothing is converted until the gradient, which comes last, so that all the loads are in flight together.
  const auto stored_weight = load<T, Width>(static_cast<const T*>(arrays.weight) + at);
  Pack<W, Width> moments[moment_count] = {};
#pragma unroll
  for (int k = 0; k < moment_count; ++k) {
    if (arrays.moments[k] != nullptr) moments[k] = load<W, Width>(static_cast<const W*>(arrays.moments[k]) + at);
  }
  const auto gradient = load_gradient<T, Width>(arrays, at);

  Pack<W, Width> weight;
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    weight.lanes[i] = convert<W>(stored_weight.lanes[i]);
    step.apply(weight.lanes[i], gradient.lanes[i], moments[0].lanes[i], moments[1].lanes[i], moments[2].lanes[i]);
  }

  store(static_cast<T*>(arrays.weight) + at, weight);
#pragma unroll
  for (int k = 0; k < moment_count; ++k) {
    if (arrays.moments[k] != nullptr) store(static_cast<W*>(arrays.moments[k]) + at, moments[k]);
  }
  if constexpr (std::is_same_v<T, float>) {
    if (arrays.copy == nullptr) return;
    if (arrays.copy_type == Type::float16) return store(static_cast<Half*>(arrays.copy) + at, weight);
    store(static_cast<BFloat16*>(arrays.copy) + at, weight);
  }
}

template <class T>
__global__ void __launch_bounds__(block_size, update_blocks<T>)
    update(const __grid_constant__ Batch<Update::Arrays> batch, const Step<Wide<T>>* steps) {
  constexpr int width = widest<Wide<T>>;
  const auto piece = batch.piece();
  const Step<Wide<T>> step = steps[piece.index];
  if (step.skipped) return;
  const Update::Arrays arrays = batch.slots[piece.index];
  const std::int64_t split = packed_end<width>(piece, arrays.weight, arrays.gradient, arrays.moments[0],
                                               arrays.moments[1], arrays.moments[2], arrays.copy);
#pragma unroll 1
  for (std::int64_t at = piece.begin + (threadIdx.x * width); at < split; at += block_size * width) {
    update_pack<T, width>(step, arrays, at);
  }
#pragma unroll 1
  for (std::int64_t at = split + threadIdx.x; at < piece.end; at += block_size) update_pack<T, 1>(step, arrays, at);
}

template <class Call>
__global__ void once(Call call) {
  call();
}

}  // namespace

void launch(const Update& args, const Queue& queue) {
  static_assert(sizeof(Step<double>) * batch_capacity <= Queue::scratch_bytes);
  for (std::size_t first = 0; first < args.arrays.size(); first += batch_capacity) {
    dispatch_real(args.type, [&]<class T>(T) {
      const Batch<Update::Arrays> batch{args.arrays, first, per_block<T>};
      SettingsList list;
      std::copy_n(&args.settings[first], batch.size, list.of);
      auto* const steps = static_cast<Step<Wide<T>>*>(queue.scratch);
      start("optimizer's coefficient", begin_steps<Wide<T>>, batch.size, 1, queue, list, args.control, steps);
      start("optimizer", update<T>, batch.blocks(), block_size, queue, batch, steps);
    });
  }
}

void launch(const AdvanceSchedule& args, const Queue& queue) {
  start("schedule", once<AdvanceSchedule>, 1, 1, queue, args);
}

void launch(const AdjustLossScale& args, const Queue& queue) {
  start("loss scale", once<AdjustLossScale>, 1, 1, queue, args);
}

}  // namespace kernels
