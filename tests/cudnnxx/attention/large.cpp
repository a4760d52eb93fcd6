// Attention at cuDNN's 32-bit limits. It needs 40 GB of GPU memory.

#include "harness.hpp"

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
  const testing::HostTensor values = testing::random(one, -0.5, 0.5);
  const auto expected = testing::attend({}, {values, values, values, values});

  const auto copy = [&](half* to, const half* from) {
    cx::check(cudaMemcpyAsync(to, from, one.size_bytes(), cudaMemcpyDefault, gpu().stream.native()), "copying");
  };
  const auto last_of = [&](const cx::DeviceBuffer<half>& buffer) {
    auto last = gpu().poisoned(one);
    copy(last.data(), buffer.data() + all.size() - one.size());
    return gpu().download(one, last);
  };
  auto x = cx::DeviceBuffer<half>::zeros(all.size(), gpu().stream);
  copy(x.data() + all.size() - one.size(), gpu().upload(one, values).data());

  auto y = gpu().poisoned(all);
  auto saved = gpu().poisoned(attention.log_sum_exp());
  gpu().run(cx::plan_training(gpu().handle, attention), {.q = x, .k = x, .v = x, .y = y, .log_sum_exp = saved});
  CHECK(testing::relative_error(last_of(y), expected.y) <= testing::tolerance<half>());

  const auto backward = cx::try_plan_backward(gpu().handle, attention);
  REQUIRE(backward.has_value() == (all.size() < std::size_t{1} << 31));
  if (!backward) return;
  auto dq = gpu().poisoned(all), dk = gpu().poisoned(all), dv = gpu().poisoned(all);
  gpu().run(*backward, {.q = x, .k = x, .v = x, .y = y, .log_sum_exp = saved, .dy = x, .dq = dq, .dk = dk, .dv = dv});
  testing::check_gradients({expected.y, expected.log_sum_exp, last_of(dq), last_of(dk), last_of(dv)}, expected,
                           CUDNN_DATA_HALF);
}
