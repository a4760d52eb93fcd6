// Memory on a real GPU that the engine does not have to itself: a caller's pinned buffer, and what libraries allocate.
#include <cuda_runtime_api.h>

#include <memory>

#include "helpers.hpp"

TEST_CASE("an upload has finished with pinned memory when it returns", "[pinned][gpu]") {
  NEEDS_GPU();
  constexpr std::int64_t count = 1 << 20;
  void* memory = nullptr;
  REQUIRE(cudaMallocHost(&memory, count * sizeof(float)) == cudaSuccess);
  const Tensor pinned = ag::from_blob(memory, {count}, {.owner = std::shared_ptr<void>{memory, cudaFreeHost}});
  const Tensor busy = ag::ones({4096, 4096}, {.device = "cuda"});
  for (int round = 0; round < 4; ++round) {
    pinned.fill_(round);
    for (int i = 0; i < 10; ++i) static_cast<void>(matmul(busy, busy));
    const Tensor uploaded = round % 2 == 0 ? pinned.cuda() : ag::empty({count}, {.device = "cuda"}).copy_(pinned);
    pinned.fill_(-1);
    CHECK(uploaded.amin().item<int>() == round);
  }
}

TEST_CASE("attention is fused although the block cache has filled the GPU", "[alone][gpu][api_errors]") {
  NEEDS_GPU();
  const auto peak_of = [](const Tensor& q) {
    ag::cuda::reset_peak_memory_stats();
    const std::int64_t before = ag::cuda::memory_allocated();
    scaled_dot_product_attention(q, q, q, {.is_causal = true}).sum().backward();
    return ag::cuda::max_memory_allocated() - before;
  };
  const ag::TensorOptions options{ag::float16, ag::Device::cuda(), true};
  const std::int64_t roomy = peak_of(ag::randn({4, 8, 2048, 64}, options));
  const Tensor longer = ag::randn({4, 8, 2176, 64}, options);
  std::vector<Tensor> filling;
  for (std::int64_t bytes = std::int64_t{1} << 32; bytes >= 1 << 21;) {
    try {
      filling.push_back(ag::empty({bytes}, {ag::uint8, ag::Device::cuda()}));
    } catch (const ag::OutOfMemory&) {
      bytes /= 2;
    }
  }
  filling.clear();
  CHECK(peak_of(longer) < 2 * roomy);
  ag::cuda::empty_cache();
}
