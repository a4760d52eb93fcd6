#include "compile/arena.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/number.hpp"

namespace autograd::detail {
namespace {

constexpr std::int64_t alignment = 256;

std::int64_t padded(const Lifetime& lifetime) { return kernels::ceil_div(lifetime.bytes, alignment) * alignment; }

/// Takes the lifetimes by falling `rank`, and gives each the lowest gap that it fits.
ArenaPlan place_by(const std::vector<Lifetime>& lifetimes, std::int64_t (*rank)(const Lifetime&)) {
  std::vector<std::size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t a, std::size_t b) { return rank(lifetimes[a]) > rank(lifetimes[b]); });

  ArenaPlan plan{std::vector<std::int64_t>(lifetimes.size())};
  std::vector<std::size_t> placed;  // By rising offset.
  for (const std::size_t i : order) {
    const Lifetime& own = lifetimes[i];
    std::int64_t offset = 0;
    for (const std::size_t j : placed) {
      if (plan.offsets[j] >= offset + padded(own)) break;
      const Lifetime& other = lifetimes[j];
      if (other.first <= own.last && own.first <= other.last)
        offset = std::max(offset, plan.offsets[j] + padded(other));
    }
    plan.offsets[i] = offset;
    plan.bytes = std::max(plan.bytes, offset + padded(own));
    placed.insert(std::partition_point(placed.begin(), placed.end(), [&](auto j) { return plan.offsets[j] <= offset; }),
                  i);
  }
  return plan;
}

}  // namespace

std::byte* Arena::reserve(std::int64_t bytes, Device device) {
  std::shared_ptr<Storage>& block = block_of_device_[device.index()];
  if (block != nullptr && block->bytes() < bytes) block.reset();
  if (block == nullptr) block = allocate(bytes, device);
  return static_cast<std::byte*>(block->data());
}

// The problem is NP-hard. Longest first packs saved activations like a stack; largest first suits inference.
ArenaPlan plan_arena(const std::vector<Lifetime>& lifetimes) {
  ArenaPlan by_size = place_by(lifetimes, padded);
  ArenaPlan by_length = place_by(
      lifetimes, [](const Lifetime& lifetime) { return static_cast<std::int64_t>(lifetime.last - lifetime.first); });
  return by_size.bytes <= by_length.bytes ? std::move(by_size) : std::move(by_length);
}

}  // namespace autograd::detail
