#include <cstdlib>
#include <set>

#include "device/block_cache.hpp"
#include "helpers.hpp"

TEST_CASE("the block cache reuses blocks, and frees them before it gives up", "[memory]") {
  std::set<void*> live;
  const auto allocate = [&](std::int64_t bytes) {
    return live.size() < 2 ? *live.insert(std::malloc(bytes)).first : nullptr;
  };
  const auto release = [&](void* block) { std::free(live.extract(block).value()); };
  ag::detail::BlockCache cache{{ag::Device::cpu(), allocate, release, 1 << 20}};

  void* const first = cache.take(1000);
  cache.give_back(first, 1000);
  CHECK(cache.take(1010) == first);
  void* const second = cache.take(2 << 20);
  CHECK_REFUSED(cache.take(3 << 20), "cpu is out of memory: 3.0 MiB were asked for, and tensors already hold 2.0 MiB");

  cache.give_back(first, 1010);
  CHECK(cache.bytes_kept() == 1024);
  void* const third = cache.take(3 << 20);
  CHECK(cache.bytes_kept() == 0);
  cache.give_back(second, 2 << 20);
  cache.give_back(third, 3 << 20);
  CHECK(cache.bytes_in_use() == 0);
  CHECK(live.empty());
}

TEST_CASE("a block cache that has stopped keeping frees what it had, and each block that comes back", "[memory]") {
  int live = 0;
  const auto allocate = [&](std::int64_t bytes) { return ++live, std::malloc(bytes); };
  const auto release = [&](void* block) { --live, std::free(block); };
  ag::detail::BlockCache cache{{ag::Device::cpu(), allocate, release, 1 << 20}};
  void* const held = cache.take(1000);
  cache.give_back(cache.take(1000), 1000);
  CHECK(live == 2);
  cache.stop_keeping();
  CHECK(live == 1);
  cache.give_back(held, 1000);
  CHECK(live == 0);
}

DEVICE_TEST_CASE("an impossible allocation throws with its size, and work goes on", "[memory][api_errors]") {
  CHECK_THROWS_AS(ag::empty({1LL << 58}, {.device = device}), ag::OutOfMemory);
  CHECK(ag::ones({3}, {.device = device}).sum().item<int>() == 3);
}

TEST_CASE("attention whose scores cannot fit throws", "[memory]") {
  const Tensor x = ag::zeros({1, 1, 1 << 23, 1});
  CHECK_THROWS_AS(scaled_dot_product_attention(x, x, x), ag::OutOfMemory);
}

TEST_CASE("the GPU's cache is counted, and emptied when memory runs short", "[memory][gpu][api_errors]") {
  NEEDS_GPU();
  const ag::TensorOptions bytes{ag::uint8, ag::Device::cuda()};
  const std::int64_t before = ag::cuda::memory_allocated();
  {
    const Tensor block = ag::empty({1 << 24}, bytes);
    CHECK(ag::cuda::memory_allocated() == before + (1 << 24));
  }
  CHECK(ag::cuda::memory_allocated() == before);
  CHECK(ag::cuda::memory_reserved() >= before + (1 << 24));
  CHECK_REFUSED(ag::empty({1LL << 42}, bytes), "cuda:0 is out of memory: 4194304.0 MiB were asked for");
  CHECK(ag::cuda::memory_reserved() == before);

  static_cast<void>(ag::empty({1 << 24}, bytes));
  ag::cuda::empty_cache();
  CHECK(ag::cuda::memory_reserved() == before);
}
