// The solvers against brute force. Times are small integers, so that sums are exact and ties are common.

#include <algorithm>
#include <limits>
#include <random>

#include <cudnnxx/solvers.hpp>

#include "support/test.hpp"

namespace cx = cudnnxx;

namespace {

constexpr double impossible = std::numeric_limits<double>::infinity();
constexpr std::size_t max_workspace = 12;

struct Dice {
  std::mt19937 engine;
  int roll(int low, int high) { return std::uniform_int_distribution{low, high}(engine); }
  cx::Cost cost() { return {static_cast<double>(roll(0, 20)), static_cast<std::size_t>(roll(0, max_workspace))}; }
};

double brute_division(std::int64_t batch, const std::vector<cx::SliceOption>& options, std::size_t limit,
                      std::size_t from = 0) {
  double best = batch == 0 ? 0 : impossible;
  for (std::size_t i = from; i < options.size(); ++i) {
    if (options[i].size <= batch && options[i].cost.workspace_size <= limit) {
      best = std::min(best, options[i].cost.milliseconds + brute_division(batch - options[i].size, options, limit, i));
    }
  }
  return best;
}

double brute_knapsack(std::span<const std::vector<cx::Cost>> sets, std::size_t budget) {
  if (sets.empty()) return 0;
  double best = impossible;
  for (const cx::Cost& cost : sets.front()) {
    if (cost.workspace_size <= budget)
      best = std::min(best, cost.milliseconds + brute_knapsack(sets.subspan(1), budget - cost.workspace_size));
  }
  return best;
}

/// Whether the division covers the batch and states its own cost.
bool adds_up(const cx::Division& division, const std::vector<cx::SliceOption>& options, std::int64_t batch) {
  cx::Cost cost;
  for (std::size_t i = 0; i < options.size(); ++i) {
    batch -= division.counts[i] * options[i].size;
    cost.milliseconds += static_cast<double>(division.counts[i]) * options[i].cost.milliseconds;
    if (division.counts[i] > 0) cost.workspace_size = std::max(cost.workspace_size, options[i].cost.workspace_size);
  }
  return batch == 0 && cost == division.cost;
}

}  // namespace

TEST_CASE("the fastest division and the front of divisions match brute force") {
  Dice dice;
  for (int round = 0; round < 300; ++round) {
    const std::int64_t batch = dice.roll(1, 12);
    std::vector<cx::SliceOption> options(dice.roll(0, 6));
    for (cx::SliceOption& option : options) option = {dice.roll(1, 8), dice.cost()};

    std::vector<cx::Cost> expected_front;
    for (std::size_t limit = 0; limit <= max_workspace; ++limit) {
      const double expected = brute_division(batch, options, limit);
      const auto division = cx::fastest_division(batch, options, limit);
      REQUIRE((division ? division->cost.milliseconds : impossible) == expected);
      REQUIRE((!division || (adds_up(*division, options, batch) && division->cost.workspace_size <= limit)));
      if (expected < (expected_front.empty() ? impossible : expected_front.back().milliseconds)) {
        expected_front.push_back({expected, limit});
      }
    }

    std::vector<cx::Cost> front;
    for (const cx::Division& division : cx::pareto_divisions(batch, options)) {
      REQUIRE(adds_up(division, options, batch));
      front.push_back(division.cost);
    }
    REQUIRE(front == expected_front);
  }
}

TEST_CASE("sharing a budget matches brute force") {
  Dice dice;
  for (int round = 0; round < 500; ++round) {
    std::vector<std::vector<cx::Cost>> sets(dice.roll(0, 5));
    for (std::vector<cx::Cost>& set : sets) {
      set.resize(dice.roll(round % 50 == 0 ? 0 : 1, 5));
      std::ranges::generate(set, [&] { return dice.cost(); });
    }
    const std::size_t budget = dice.roll(0, 35);

    const auto choices = cx::share_workspace(sets, budget);
    cx::Cost total{choices ? 0 : impossible, 0};
    for (std::size_t i = 0; choices && i < sets.size(); ++i) {
      total.milliseconds += sets[i].at(choices->at(i)).milliseconds;
      total.workspace_size += sets[i].at(choices->at(i)).workspace_size;
    }
    REQUIRE(total.milliseconds == brute_knapsack(sets, budget));
    REQUIRE(total.workspace_size <= budget);
  }
}

TEST_CASE("sharing a budget does not overflow") {
  constexpr std::size_t most = std::numeric_limits<std::size_t>::max();
  const std::vector<std::vector<cx::Cost>> sets(2, {{1, most - 1}, {5, 1}});
  const auto choices = cx::share_workspace(sets, most);
  REQUIRE(choices);
  CHECK(choices->at(0) + choices->at(1) == 1);
}

TEST_CASE("a Pareto front drops what is matched or beaten") {
  const std::vector<cx::Cost> costs{{3, 10}, {5, 0}, {3, 20}, {1, 30}, {5, 0}, {6, 5}};
  CHECK(cx::pareto_front(costs) == std::vector<std::size_t>{1, 0, 3});
}

TEST_CASE("the solvers refuse what makes no sense") {
  const std::vector<cx::SliceOption> empty_slice{{0, {1, 0}}};
  const std::vector<cx::Cost> negative{{-1, 0}};
  CHECK_THROWS_WITH(cx::fastest_division(0, {}, 0), ContainsSubstring("batch must have at least 1"));
  CHECK_THROWS_WITH(cx::pareto_divisions(4, empty_slice), ContainsSubstring("slice must have at least 1"));
  CHECK_THROWS_WITH(cx::pareto_front(negative), ContainsSubstring("not negative"));
}
