// Attention at cuDNN's 32-bit limits. It needs 40 GB of GPU memory.

#include <map>

#include "harness.hpp"
#include "pattern.hpp"

using cx::half;
using testing::gpu;

TEST_CASE("attention around 2^31 elements is right up to its last sequence", "[attention][gpu][large]") {
  NEEDS_GPU();
  std::size_t free = 0;
  std::size_t total = 0;
  gpu().stream.synchronize();
  cx::check(cudaMemGetInfo(&free, &total), "reading the free memory");
  if (free < std::size_t{40} << 30) return testing::skip("less than 40 GB of GPU memory is free");

  const int batch = GENERATE(32767, 32769);
  CAPTURE(batch);
  const auto one = cx::heads_first<half>({1, 4, 128, 128});
  const auto all = cx::heads_first<half>({batch, 4, 128, 128});
  const cx::AttentionDescriptor attention{all, all, all};
  const testing::Pattern<half> pattern{1'000'003, 0.5};
  const auto x = pattern.on_gpu(all.size());
  const auto sequence_of = [&](const cx::DeviceBuffer<half>& buffer, int sequence) {
    auto part = gpu().poisoned(one);
    const half* from = buffer.data() + sequence * one.size();
    cx::check(cudaMemcpyAsync(part.data(), from, one.size_bytes(), cudaMemcpyDefault, gpu().stream.native()),
              "copying");
    return gpu().download(one, part);
  };
  std::map<int, testing::AttentionResults> references;
  for (const int sequence : {0, batch / 2 + 1, batch - 1}) {
    const testing::HostTensor values = sequence_of(x, sequence);
    references.emplace(sequence, testing::attend({}, {values, values, values, values}));
  }

  auto y = gpu().poisoned(all);
  auto saved = gpu().poisoned(attention.log_sum_exp());
  gpu().run(cx::plan_training(gpu().handle, attention), {.q = x, .k = x, .v = x, .y = y, .log_sum_exp = saved});
  for (const auto& [i, expected] : references) {
    CHECK(testing::relative_error(sequence_of(y, i), expected.y) <= testing::tolerance<half>());
  }

  const auto backward = cx::try_plan_backward(gpu().handle, attention);
  REQUIRE(backward.has_value() == (all.size() < std::size_t{1} << 31));
  if (!backward) return;
  auto dq = gpu().poisoned(all), dk = gpu().poisoned(all), dv = gpu().poisoned(all);
  gpu().run(*backward, {.q = x, .k = x, .v = x, .y = y, .log_sum_exp = saved, .dy = x, .dq = dq, .dk = dk, .dv = dv});
  for (const auto& [i, expected] : references) {
    testing::check_gradients(
        {expected.y, expected.log_sum_exp, sequence_of(dq, i), sequence_of(dk, i), sequence_of(dv, i)}, expected,
        CUDNN_DATA_HALF);
  }
}
