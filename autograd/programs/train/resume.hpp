// What a checkpoint says of its run, and whether this command goes on with the same one.
#pragma once

#include "data.hpp"

namespace programs {

/// The metadata of a run's checkpoints.
[[nodiscard]] autograd::Metadata describe_run(const Recipe& recipe, const Card& card, const Data& data);

struct SavedRun {
  std::string file;
  autograd::Metadata metadata;

  /// Fills in `recipe`. Throws autograd::Error if a flag was given with another value; only the data may have moved.
  void restore(Recipe& recipe) const;

  /// The run's card. Throws autograd::Error if `data` or the file of `names` has other classes, or if the images have
  /// another size. That file need not exist any more.
  [[nodiscard]] Card card_for(const Data& data, const std::optional<std::string>& names) const;
};

}  // namespace programs
