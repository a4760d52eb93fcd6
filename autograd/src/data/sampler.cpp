#include "data/sampler.hpp"

#include <numeric>
#include <utility>

#include "base/check.hpp"
#include "kernels/random.hpp"

namespace autograd::detail {

// Fisher and Yates's shuffle, written out because std::shuffle differs between standard libraries.
Order make_order(std::int64_t size, bool shuffle, std::uint64_t seed, std::int64_t epoch) {
  // Tensors draw with the seed itself as their key, and people give both the same one.
  const std::uint64_t key = ~seed;
  Order order{std::vector<std::int64_t>(size), std::vector<std::int64_t>(size)};
  for (std::int64_t i = 0; i < size; ++i) {
    const auto [choice, example_seed] = kernels::philox(key, i, epoch);
    order.indices[i] = i;
    order.seeds[i] = static_cast<std::int64_t>(example_seed);
    const std::uint64_t other = shuffle ? choice % (i + 1) : i;
    std::swap(order.indices[i], order.indices[other]);
    std::swap(order.seeds[i], order.seeds[other]);
  }
  return order;
}

Order grouped(const Order& order, std::span<const std::int64_t> lengths, std::int64_t batch_size, bool shuffle,
              std::uint64_t seed, std::int64_t epoch) {
  const std::int64_t batches = std::ssize(order.indices) / batch_size;
  // Larger pools need less padding, and smaller ones give an example other company in each epoch.
  const std::int64_t pool = shuffle ? std::clamp<std::int64_t>(batches / 4, 4, 50) : batches;
  std::vector<std::int64_t> sorted(batches * batch_size);
  std::iota(sorted.begin(), sorted.end(), 0);
  for (std::int64_t first = 0; first < batches; first += pool) {
    std::stable_sort(sorted.begin() + (first * batch_size),
                     sorted.begin() + (std::min(first + pool, batches) * batch_size),
                     [&](auto a, auto b) { return lengths[order.indices[a]] > lengths[order.indices[b]]; });
  }

  // Epochs count from 0, and `hold_out` takes -1.
  const std::vector<std::int64_t> turns = make_order(batches, shuffle, seed, -2 - epoch).indices;
  Order result = order;
  for (std::int64_t i = 0; i < std::ssize(sorted); ++i) {
    const std::int64_t from = sorted[(turns[i / batch_size] * batch_size) + (i % batch_size)];
    result.indices[i] = order.indices[from];
    result.seeds[i] = order.seeds[from];
  }
  return result;
}

std::int64_t grouping_digest(std::span<const std::int64_t> lengths, std::int64_t batch_size) {
  std::uint64_t digest = 0;
  for (const std::int64_t length : lengths) {
    const auto [mixed, unused] = kernels::philox(digest, length, batch_size);
    digest = mixed;
  }
  return static_cast<std::int64_t>(digest);
}

void check_example_index(std::string_view op, std::int64_t index, std::int64_t size) {
  require(index >= 0 && index < size, op, "there is no example {}: the dataset has {}", index, size);
}

}  // namespace autograd::detail
