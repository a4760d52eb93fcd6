#include "ops/random/random.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>

#include "autograd/creation.hpp"
#include "core/checkpoint.hpp"
#include "core/tracing.hpp"
#include "device/launch.hpp"
#include "kernels/random.hpp"

namespace autograd {
namespace detail {
namespace {

using Distribution = kernels::Random::Distribution;

/// Its input is a random state.
struct Random final : Op {
  Distribution distribution{};
  std::int64_t low = 0;
  std::int64_t high = 0;
  Layout layout{};

  bool operator==(const Random&) const = default;
  [[nodiscard]] std::string_view name() const override { return "random"; }
  [[nodiscard]] std::vector<Result> infer(TensorSpan /*inputs*/) const override { return {{layout}}; }

  void run(TensorSpan inputs, TensorSpan outputs) const override {
    launch(layout.device, kernels::Random{distribution, low, high, data_of<std::int64_t>(inputs[0]), layout.numel(),
                                          data_of(outputs[0]), kernel_type(layout.dtype)});
  }
};

struct Generators {
  std::recursive_mutex mutex;  ///< An op that is applied under it may set off a recorded step that draws.
  std::int64_t seed = 0;
  std::map<int, Tensor> state_of_device;

  const Tensor& state(Device device);
};

Generators& generators() {
  static auto* const all = new Generators;
  return *all;
}

/// So that a leak checker finds nothing left on a GPU.
void free_gpu_generators() {
  const std::unique_lock lock{generators().mutex, std::try_to_lock};
  if (lock) std::erase_if(generators().state_of_device, [](const auto& entry) { return entry.first >= 0; });
}

const Tensor& Generators::state(Device device) {
  if (!state_of_device.contains(device.index())) {
    const Untraced untraced;
    state_of_device.emplace(device.index(), tensor({seed, std::int64_t{0}}, {.device = device}));
    // CUDA has started by now, so this runs before it shuts down.
    if (device.is_cuda()) std::atexit(free_gpu_generators);
  }
  return state_of_device.at(device.index());
}

Tensor draw(Distribution distribution, DType dtype, const Shape& shape, const TensorOptions& options,
            std::int64_t low = 0, std::int64_t high = 0) {
  Random op;
  op.distribution = distribution;
  op.low = low;
  op.high = high;
  op.layout = dense(shape, dtype, options.device);

  return detail::as_leaf(apply_one(std::move(op), {next_random_state(options.device)}), options.requires_grad);
}

Tensor draw_reals(std::string_view op, Distribution distribution, const Shape& shape, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(float32);
  require(is_floating_point(dtype), op, "expected a floating-point type, got {}", dtype);
  return draw(distribution, dtype, shape, options);
}

/// The whole numbers that `dtype` holds exactly, as [first, last].
std::pair<std::int64_t, std::int64_t> exact_range(DType dtype) {
  const auto within = [](int digits) { return std::pair{-(std::int64_t{1} << digits), std::int64_t{1} << digits}; };
  switch (dtype) {
    case boolean: return {0, 1};
    case uint8: return {0, UINT8_MAX};
    case int32: return {INT32_MIN, INT32_MAX};
    case float16: return within(11);
    case bfloat16: return within(8);
    case float32: return within(24);
    case float64: return within(53);
    default: return {INT64_MIN, INT64_MAX};
  }
}

}  // namespace

Tensor next_random_state(Device device) {
  if (CheckpointFrame* const checkpoint = CheckpointFrame::active())
    return checkpoint->random_state(device, next_random_state);
  const std::scoped_lock lock{generators().mutex};
  const Tensor& state = generators().state(device);
  Tensor taken = state.clone();
  state.narrow(0, 1, 1).add_(1);
  return taken;
}

bool is_generator(const Storage& storage) {
  const std::scoped_lock lock{generators().mutex};
  return std::ranges::any_of(generators().state_of_device,
                             [&](const auto& entry) { return &storage_of(entry.second) == &storage; });
}

std::unique_lock<std::recursive_mutex> lock_generators() { return std::unique_lock{generators().mutex}; }

}  // namespace detail

void manual_seed(std::uint64_t seed) {
  detail::Generators& all = detail::generators();
  const std::scoped_lock lock{all.mutex};
  all.seed = static_cast<std::int64_t>(seed);
  for (const auto& [device, state] : all.state_of_device) state.zero_().select(0, 0).fill_(all.seed);
}

Tensor get_rng_state(Device device) {
  const std::scoped_lock lock{detail::generators().mutex};
  return detail::generators().state(device).cpu().clone();
}

void set_rng_state(const Tensor& state, Device device) {
  detail::require(state.dtype() == int64 && state.shape() == Shape{2}, "set_rng_state",
                  "expected int64 [2], as get_rng_state gives, got {} {}", state.dtype(), state.shape());
  const std::scoped_lock lock{detail::generators().mutex};
  detail::generators().state(device).copy_(state);
}

Tensor rand(const Shape& shape, const TensorOptions& options) {
  return detail::draw_reals("rand", detail::Distribution::uniform, shape, options);
}

Tensor randn(const Shape& shape, const TensorOptions& options) {
  return detail::draw_reals("randn", detail::Distribution::normal, shape, options);
}

Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, const TensorOptions& options) {
  const DType dtype = options.dtype.value_or(int64);
  detail::require(low < high, "randint", "expected low < high, got {} and {}", low, high);
  const auto [first, last] = detail::exact_range(dtype);
  detail::require(low >= first && high - 1 <= last, "randint", "{} cannot hold every number in [{}, {})", dtype, low,
                  high);
  return detail::draw(detail::Distribution::integer, dtype, shape, options, low, high);
}

}  // namespace autograd
