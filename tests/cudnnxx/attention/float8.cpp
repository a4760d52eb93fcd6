// Attention in FP8 against the reference.

#include <algorithm>

#include <cudnnxx/fp8.hpp>

#include "harness.hpp"

using testing::gpu;

namespace {

/// Stores the tensor heads first, and leaves in it the values that the stored ones stand for.
template <class T>
cx::DeviceBuffer<T> quantize(testing::HostTensor& tensor, float descale) {
  std::vector<T> stored;
  for (double& value : tensor.values) value = static_cast<float>(stored.emplace_back(value / descale)) * descale;
  return cx::DeviceBuffer<T>::from_host(stored, gpu().stream);
}

/// `rounding` is the most that storing a value in T changes it, relatively.
template <class T, cx::AttentionFeatures F>
void check_float8(std::int64_t queries, std::int64_t keys, const cx::AttentionOptions& options, double rounding) {
  const auto kv = cx::heads_first<T>({4, 2, keys, 128});
  const cx::AttentionDescriptor<T, F> attention{cx::heads_first<T>({4, 4, queries, 128}), kv, kv, options};
  const auto random = [&](std::int64_t heads, std::int64_t length) {
    return testing::random({4, heads, length, 128}, CUDNN_DATA_FLOAT, -2, 2);
  };
  testing::AttentionInputs inputs{random(4, queries), random(2, keys), random(2, keys), random(4, queries)};
  if (F.padding) inputs.q_lengths = {100, 0, 33, 20}, inputs.kv_lengths = {300, 5, 129, 0};
  const std::vector scales{0.01F, 0.03F, 0.07F, 50.0F};
  const auto q = quantize<T>(inputs.q, scales[0]), k = quantize<T>(inputs.k, scales[1]),
             v = quantize<T>(inputs.v, scales[2]);
  const testing::HostTensor expected = attend(options, inputs).y;

  const auto numbers = cx::DeviceBuffer<float>::from_host(scales, gpu().stream);
  const auto q_lengths = cx::DeviceBuffer<std::int32_t>::from_host(inputs.q_lengths, gpu().stream);
  const auto kv_lengths = cx::DeviceBuffer<std::int32_t>::from_host(inputs.kv_lengths, gpu().stream);
  const auto inference = [&](const cx::Policy& policy) { return cx::plan_inference(gpu().handle, attention, policy); };
  CHECK_THROWS_WITH(inference({.verify = true}), ContainsSubstring("float8"));
  testing::for_each_engine({}, inference, [&](const auto& plan) {
    INFO(attention.to_string() << " by " << plan.engine());
    auto y = gpu().poisoned(attention.output());
    auto amax = cx::DeviceBuffer<float>::from_host(std::vector{99.0F}, gpu().stream);
    gpu().run(plan, {.q = q,
                     .k = k,
                     .v = v,
                     .q_lengths = testing::given<F.padding>(q_lengths),
                     .kv_lengths = testing::given<F.padding>(kv_lengths),
                     .y = y,
                     .q_descale = numbers.span(),
                     .k_descale = numbers.span().subspan(1),
                     .v_descale = numbers.span().subspan(2),
                     .y_scale = numbers.span().subspan(3),
                     .y_amax = amax});
    testing::HostTensor actual{expected.dims};
    std::ranges::transform(y.to_host(), actual.values.begin(),
                           [&](T value) { return static_cast<float>(value) / scales[3]; });
    CHECK(relative_error(actual, expected) <= rounding);
    const double largest = std::abs(std::ranges::max(expected.values, {}, [](double x) { return std::abs(x); }));
    CHECK_THAT(amax.to_host()[0], WithinRel(largest, rounding));
  });
}

}  // namespace

TEST_CASE("attention in FP8", "[attention][gpu]") {
  NEEDS_GPU();
  check_float8<cx::float8_e4m3, cx::AttentionFeatures{}>(100, 300, {}, 0x1p-4);
  check_float8<cx::float8_e5m2, cx::AttentionFeatures{}>(256, 256, {.causal = cx::Causal::top_left}, 0x1p-3);
}

TEST_CASE("attention in FP8 over padded sequences", "[attention][gpu]") {
  NEEDS_GPU();
  check_float8<cx::float8_e4m3, cx::AttentionFeatures{.padding = true}>(100, 300, {}, 0x1p-4);
}

TEST_CASE("attention in FP8 with a window", "[attention][gpu]") {
  NEEDS_GPU();
  check_float8<cx::float8_e4m3, cx::AttentionFeatures{}>(300, 300, {.causal = cx::Causal::top_left, .window = 40},
                                                         0x1p-4);
}
