#include "compile/arena.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>
#include <tuple>

#include "kernels/number.hpp"

namespace autograd::detail {
namespace {

constexpr std::int64_t alignment = 256;

std::int64_t padded(const Lifetime& lifetime) { return kernels::ceil_div(lifetime.bytes, alignment) * alignment; }

/// Takes the lifetimes by falling `rank`, and gives each the lowest gap that it fits. The hosts count as lying before
/// the block, each behind a wall.
ArenaPlan place_by(std::vector<Lifetime> lifetimes, const std::vector<Lifetime>& hosts,
                   std::int64_t (*rank)(const Lifetime&)) {
  const std::size_t count = lifetimes.size();
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t a, std::size_t b) { return rank(lifetimes[a]) > rank(lifetimes[b]); });

  std::vector<std::int64_t> offsets(count);
  std::vector<std::size_t> placed;  // By rising offset.
  std::vector<std::int64_t> starts{0};
  for (const Lifetime& host : hosts) {
    const std::int64_t bytes = host.bytes / alignment * alignment;
    placed.insert(placed.end(), {lifetimes.size(), lifetimes.size() + 1});
    lifetimes.insert(lifetimes.end(), {{bytes, host.first, SIZE_MAX}, {alignment, 0, SIZE_MAX}});
    offsets.insert(offsets.end(), {starts.back(), starts.back() + bytes});
    starts.push_back(starts.back() + bytes + alignment);
  }

  ArenaPlan plan{std::vector<std::int64_t>(count), std::vector<std::optional<std::size_t>>(count)};
  for (const std::size_t i : order) {
    const Lifetime& own = lifetimes[i];
    std::int64_t offset = 0;
    for (const std::size_t j : placed) {
      if (offsets[j] >= offset + padded(own)) break;
      const Lifetime& other = lifetimes[j];
      if (other.first <= own.last && own.first <= other.last) offset = std::max(offset, offsets[j] + padded(other));
    }
    offsets[i] = offset;
    placed.insert(std::partition_point(placed.begin(), placed.end(), [&](auto j) { return offsets[j] <= offset; }), i);
    const std::size_t host = std::ranges::upper_bound(starts, offset) - starts.begin() - 1;
    if (host < hosts.size()) plan.hosts[i] = host;
    plan.offsets[i] = offset - starts[host];
    plan.bytes = std::max(plan.bytes, offset + padded(own) - starts.back());
  }
  return plan;
}

/// The free parts of a block that has no end.
class Gaps {
 public:
  Gaps() { add(0, INT64_MAX); }

  /// The start of the smallest that fits.
  std::int64_t take(std::int64_t bytes) {
    const auto [size, offset] = *by_size_.lower_bound({bytes, 0});
    remove(size_at_.find(offset));
    if (size > bytes) add(offset + bytes, size - bytes);
    return offset;
  }

  void give_back(std::int64_t offset, std::int64_t bytes) {
    if (const auto next = size_at_.find(offset + bytes); next != size_at_.end()) bytes += remove(next);
    const auto later = size_at_.lower_bound(offset);
    const auto previous = later != size_at_.begin() ? std::prev(later) : size_at_.end();
    if (previous != size_at_.end() && previous->first + previous->second == offset) {
      offset = previous->first;
      bytes += remove(previous);
    }
    add(offset, bytes);
  }

 private:
  void add(std::int64_t offset, std::int64_t bytes) {
    size_at_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  std::int64_t remove(std::map<std::int64_t, std::int64_t>::iterator gap) {
    const auto [offset, bytes] = *gap;
    by_size_.erase({bytes, offset});
    size_at_.erase(gap);
    return bytes;
  }

  std::map<std::int64_t, std::int64_t> size_at_;
  std::set<std::pair<std::int64_t, std::int64_t>> by_size_;
};

/// Takes and frees the lifetimes in the order of the steps, as an allocator would.
ArenaPlan place_in_turn(const std::vector<Lifetime>& lifetimes) {
  std::vector<std::tuple<std::size_t, bool, std::size_t>> events;
  for (std::size_t i = 0; i < lifetimes.size(); ++i) {
    if (lifetimes[i].bytes > 0)
      events.insert(events.end(), {{lifetimes[i].first, false, i}, {lifetimes[i].last, true, i}});
  }
  std::ranges::sort(events);
  ArenaPlan plan{std::vector<std::int64_t>(lifetimes.size()),
                 std::vector<std::optional<std::size_t>>(lifetimes.size())};
  Gaps gaps;
  for (const auto& [step, ends, i] : events) {
    if (ends) {
      gaps.give_back(plan.offsets[i], padded(lifetimes[i]));
    } else {
      plan.offsets[i] = gaps.take(padded(lifetimes[i]));
      plan.bytes = std::max(plan.bytes, plan.offsets[i] + padded(lifetimes[i]));
    }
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

std::shared_ptr<Loan> Arena::lend(std::int64_t bytes, std::size_t nth, Device device) {
  if (std::has_single_bit(loans_.size()))
    std::erase_if(loans_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Loan>& shared = loans_[{device.index(), bytes, nth}];
  std::shared_ptr<Loan> loan = shared.lock();
  if (loan == nullptr || loan->memory.use_count() > 1)
    shared = loan = std::make_shared<Loan>(Loan{allocate(bytes, device)});
  return loan;
}

// The problem is NP-hard. Longest first packs saved activations like a stack; largest first suits inference.
ArenaPlan plan_arena(const std::vector<Lifetime>& lifetimes, const std::vector<Lifetime>& hosts) {
  // Those take quadratic time. So many lifetimes are an unrolled loop's, whose few sizes leave an allocator few gaps.
  constexpr std::size_t most_to_rank = 4096;
  if (lifetimes.size() > most_to_rank) return place_in_turn(lifetimes);
  ArenaPlan by_size = place_by(lifetimes, hosts, padded);
  ArenaPlan by_length = place_by(lifetimes, hosts, [](const Lifetime& lifetime) {
    return static_cast<std::int64_t>(lifetime.last - lifetime.first);
  });
  return by_size.bytes <= by_length.bytes ? std::move(by_size) : std::move(by_length);
}

}  // namespace autograd::detail
