#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>

#include <cudnnxx/solvers.hpp>

#include "base/errors.hpp"

namespace cudnnxx {

namespace {

void validate(const Cost& cost) {
  detail::require(std::isfinite(cost.milliseconds) && cost.milliseconds >= 0,
                  "a time must be finite and not negative, but one is {} ms", cost.milliseconds);
}

void validate(std::int64_t batch, std::span<const SliceOption> options) {
  detail::require(batch >= 1, "the batch must have at least 1 sample, but it has {}", batch);
  for (const SliceOption& option : options) {
    detail::require(option.size >= 1, "a slice must have at least 1 sample, but one has {}", option.size);
    validate(option.cost);
  }
}

}  // namespace

std::vector<std::size_t> pareto_front(std::span<const Cost> costs, Location where) {
  detail::at(where, [&] {
    for (const Cost& cost : costs) validate(cost);
  });
  std::vector<std::size_t> order(costs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](std::size_t i) { return std::tuple{costs[i].workspace_size, costs[i].milliseconds, i}; });
  std::vector<std::size_t> front;
  for (const std::size_t i : order) {
    if (front.empty() || costs[i].milliseconds < costs[front.back()].milliseconds) front.push_back(i);
  }
  return front;
}

std::optional<Division> fastest_division(std::int64_t batch, std::span<const SliceOption> options,
                                         std::size_t workspace_limit, Location where) {
  detail::at(where, [&] { validate(batch, options); });
  // time[n] is the least for n samples, and last[n] the option that ends that division.
  std::vector<double> time(batch + 1, std::numeric_limits<double>::infinity());
  std::vector<std::size_t> last(batch + 1);
  time[0] = 0;
  for (std::size_t i = 0; i < options.size(); ++i) {
    const auto& [size, cost] = options[i];
    if (cost.workspace_size > workspace_limit) continue;
    for (std::int64_t n = size; n <= batch; ++n) {
      if (time[n - size] + cost.milliseconds < time[n]) {
        time[n] = time[n - size] + cost.milliseconds;
        last[n] = i;
      }
    }
  }
  if (std::isinf(time[batch])) return std::nullopt;

  Division division{.counts = std::vector<std::int64_t>(options.size()), .cost = {.milliseconds = time[batch]}};
  for (std::int64_t n = batch; n > 0; n -= options[last[n]].size) {
    ++division.counts[last[n]];
    division.cost.workspace_size = std::max(division.cost.workspace_size, options[last[n]].cost.workspace_size);
  }
  return division;
}

std::vector<Division> pareto_divisions(std::int64_t batch, std::span<const SliceOption> options, Location where) {
  // Each point of the front is the fastest division under some limit, so lower the limit past each one in turn.
  std::vector<Division> front;
  std::size_t limit = std::numeric_limits<std::size_t>::max();
  while (std::optional<Division> division = fastest_division(batch, options, limit, where)) {
    if (!front.empty() && division->cost.milliseconds <= front.back().cost.milliseconds) front.pop_back();
    front.push_back(std::move(*division));
    if (front.back().cost.workspace_size == 0) break;
    limit = front.back().cost.workspace_size - 1;
  }
  std::ranges::reverse(front);
  return front;
}

std::optional<std::vector<std::size_t>> share_workspace(std::span<const std::vector<Cost>> sets, std::size_t budget,
                                                        Location where) {
  // Nemhauser and Ullmann's method: only choices on the Pareto front of the first i sets can begin an optimum.
  struct Link {
    std::size_t previous;
    std::size_t choice;
  };
  std::vector<Cost> totals{Cost{}};
  std::vector<std::vector<Link>> links;
  for (const std::vector<Cost>& set : sets) {
    std::vector<Cost> extended;
    std::vector<Link> extended_links;
    for (const std::size_t choice : pareto_front(set, where)) {
      const Cost& cost = set[choice];
      for (std::size_t i = 0; i < totals.size() && cost.workspace_size <= budget - totals[i].workspace_size; ++i) {
        extended.push_back(
            {totals[i].milliseconds + cost.milliseconds, totals[i].workspace_size + cost.workspace_size});
        extended_links.push_back({i, choice});
      }
    }
    totals.clear();
    links.emplace_back();
    for (const std::size_t kept : pareto_front(extended, where)) {
      totals.push_back(extended[kept]);
      links.back().push_back(extended_links[kept]);
    }
  }
  if (totals.empty()) return std::nullopt;

  std::vector<std::size_t> choices(sets.size());
  std::size_t point = totals.size() - 1;
  for (std::size_t set = sets.size(); set-- > 0;) {
    choices[set] = links[set][point].choice;
    point = links[set][point].previous;
  }
  return choices;
}

}  // namespace cudnnxx
