#pragma once

// The plan cache's file. docs/wrapper/planning.md gives its format.

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "planner/timer.hpp"

namespace cudnnxx::detail {

/// What a search found out about one candidate.
struct Measurement {
  std::string engine;
  std::size_t workspace_size = 0;
  Timing timing;

  bool operator==(const Measurement&) const = default;
};

using Measurements = std::vector<Measurement>;

/// Keys with their measurements, oldest first.
using CacheEntries = std::vector<std::pair<std::string, Measurements>>;

/// The file cannot be used and must be left as it is: it is someone else's, a newer release's, or out of reach.
struct UnusableCacheFile : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The file is a cache of this format, but not whole. It may be replaced.
struct DamagedCacheFile : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A missing or empty file has no entries.
[[nodiscard]] CacheEntries read_cache_file(const std::string& path);

/// Adds an entry to whatever the file holds at this moment, drops the oldest past `capacity`, and replaces the file
/// in one step. Writers take turns through a lock file; readers need no lock. Throws `UnusableCacheFile`.
void add_to_cache_file(const std::string& path, const std::string& key, const Measurements& measurements,
                       std::size_t capacity);

}  // namespace cudnnxx::detail
