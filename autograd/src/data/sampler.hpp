// Which examples make each batch. A checkpoint holds only a seed and a place, so these rules are part of its format.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace autograd::detail {

/// One epoch: for each position, the example that comes there and the seed of its random choices.
struct Order {
  std::vector<std::int64_t> indices;
  std::vector<std::int64_t> seeds;
};

Order make_order(std::int64_t size, bool shuffle, std::uint64_t seed, std::int64_t epoch);

/// Moves examples of like length into the same batch. If `shuffle`, that is done among a few batches at a time, and the
/// batches then come in a random order. A last batch that is not full keeps its examples, so dropping it favours no
/// length.
Order grouped(const Order& order, std::span<const std::int64_t> lengths, std::int64_t batch_size, bool shuffle,
              std::uint64_t seed, std::int64_t epoch);

/// A number that tells one grouping from another. It is 0 for none.
std::int64_t grouping_digest(std::span<const std::int64_t> lengths, std::int64_t batch_size);

/// Throws InvalidArgument unless 0 <= index < size.
void check_example_index(std::string_view op, std::int64_t index, std::int64_t size);

struct Place {
  std::int64_t epoch = 0;
  std::int64_t position = 0;
};

/// Cuts epochs into batches, and those among the ranks.
struct Batching {
  struct Slice {
    std::int64_t first;
    std::int64_t count;
  };

  std::int64_t examples;
  std::int64_t batch_size;
  bool drop_last;
  std::int64_t rank;
  std::int64_t world_size;

  [[nodiscard]] std::int64_t batches() const {
    return (examples / batch_size) + (!drop_last && examples % batch_size != 0 ? 1 : 0);
  }

  /// The examples of all ranks in the batch at `place`.
  [[nodiscard]] std::int64_t whole(Place place) const { return std::min(batch_size, examples - place.position); }

  /// This rank's positions in it.
  [[nodiscard]] Slice slice(Place place) const {
    const std::int64_t share = whole(place) / world_size;
    const std::int64_t extra = whole(place) % world_size;
    return {place.position + (rank * share) + std::min(rank, extra), share + (rank < extra ? 1 : 0)};
  }

  /// `place`, or the start of the next epoch if no batch starts there.
  [[nodiscard]] Place settled(Place place) const {
    return whole(place) < (drop_last ? batch_size : 1) ? Place{place.epoch + 1, 0} : place;
  }

  [[nodiscard]] Place after(Place place) const { return settled({place.epoch, place.position + whole(place)}); }
};

}  // namespace autograd::detail
