// Which operations a seed's graph has, and in what order. As in random_graph.cpp, a statement draws one argument.

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <stdexcept>

#include "random_graph.hpp"

namespace testing {

using cx::Order;

void RandomGraph::grow() {
  const int rank = one_of({1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 4, 5});
  const bool has_matrices = rank >= 2 && chance(rank <= 3 ? 0.5 : 0.12);
  if (has_matrices && !odd()) order = Order::channels_first;
  const Shape dims = some_dims(rank);
  Modelled x = input(dims, chance(0.08) ? CUDNN_DATA_INT8 : odd() ? some_type(false) : type);
  const auto go_on = [&](const Modelled& next) {
    x = earlier_.emplace_back(next);
    if (chance(0.08)) {
      const Modelled written = output(x, some_type(false));
      if (chance(0.5)) x = written;
    }
  };
  const auto some_pointwise = [&](std::int64_t count) {
    while (count-- > 0) go_on(pointwise(x));
  };

  some_pointwise(chance(0.2) ? between(1, 2) : 0);
  for (int stage = one_of({0, 1, 1, 1, 1, 1, 2, 2, 3}), first = stage; stage > 0; --stage) {
    const std::int64_t kind = between(0, 11);
    if (rank == 3 && x.dims()[0] == 1 && rare(0.6)) {
      go_on(grouped_matmul(x));
    } else if (rank >= 2 && (has_matrices ? stage == first || kind < 2 : kind == 11 && odd())) {
      go_on(matmul(x));
    } else if (rank >= 3 && kind < 4) {
      go_on(convolution(x, kind < 2 ? cx::Direction::forward : static_cast<cx::Direction>(kind - 1)));
    } else if (rank >= 3 && kind < 6) {
      go_on(resampling(x));
    } else if (rank >= 3 && kind == 6) {
      go_on(batch_norm_part(x, static_cast<int>(between(0, 3))));
    } else {
      go_on(rank >= 2 && kind < 10 ? norm(x) : reduction(x));
    }
    some_pointwise(between(0, stage == 1 ? 3 : 1));
  }
  some_pointwise(earlier_.size() == 1 ? between(0, 5) : 0);
  output(x, chance(0.15) ? x.type() : some_type(false));
}

void RandomGraph::grow_around_one() {
  const std::int64_t kind = between(0, 11);
  const int rank = kind == 0 ? one_of({2, 3}) : kind <= 3 ? one_of({2, 3, 3, 4, 4}) : one_of({3, 4, 4, 4, 4, 5});
  if (kind <= 3 && rank < 4) order = Order::channels_first;
  Shape dims = some_dims(rank);
  if (rank == 4 && chance(0.25)) dims[1] = one_of({64, 128}), dims[2] = std::min<std::int64_t>(dims[2], 6);
  Modelled x = input(dims, chance(0.05) ? CUDNN_DATA_INT8 : type);
  for (int count = one_of({0, 0, 0, 1, 1, 2}); count > 0; --count) x = pointwise(x);
  x = kind == 0    ? matmul(x)
      : kind <= 3  ? norm(x)
      : kind <= 7  ? convolution(x, static_cast<cx::Direction>(std::max<std::int64_t>(kind - 5, 0)))
      : kind <= 9  ? resampling(x)
      : kind == 10 ? batch_norm_part(x, static_cast<int>(between(0, 3)))
                   : reduction(x);
  if (chance(0.1)) output(x, type);
  for (int count = one_of({0, 1, 1, 1, 2, 2, 3}); count > 0; --count) x = pointwise(x);
  const bool sums = chance(0.15);
  if (sums && chance(0.5)) output(x, type);
  if (sums) x = kind > 3 && chance(0.5) ? batch_norm_part(x, one_of({0, 3})) : reduction(x);
  output(x, sums ? CUDNN_DATA_FLOAT : some_type(false));
}

std::vector<unsigned> seeds(unsigned first, unsigned count) {
  const char* chosen = std::getenv("CUDNNXX_TEST_GRAPHS");
  if (chosen != nullptr && std::sscanf(chosen, "%u:%u", &first, &count) != 2) {
    throw std::runtime_error{"CUDNNXX_TEST_GRAPHS must be FIRST:COUNT"};
  }
  std::vector<unsigned> all(count);
  std::iota(all.begin(), all.end(), first);
  return all;
}

RandomGraph random_graph(std::uint64_t seed) {
  const bool is_focused = seed >= first_focused_seed;
  RandomGraph graph{seed, (is_focused ? std::array{0.0, 0.0, 0.1} : std::array{0.0, 0.1, 0.4})[seed % 3]};
  graph.has_rarities = seed % 5 >= 3;
  is_focused ? graph.grow_around_one() : graph.grow();
  return graph;
}

}  // namespace testing
