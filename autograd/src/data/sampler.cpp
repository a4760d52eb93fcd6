#include "data/sampler.hpp"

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

void check_example_index(std::string_view op, std::int64_t index, std::int64_t size) {
  require(index >= 0 && index < size, op, "there is no example {}: the dataset has {}", index, size);
}

}  // namespace autograd::detail
