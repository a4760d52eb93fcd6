#pragma once

// The plan cache's file, and its folder of what has been built. docs/wrapper/planning.md gives their formats.

#include <optional>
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

/// The bytes that were written under this key, if any. Throws `DamagedCacheFile`.
[[nodiscard]] std::optional<std::string> read_built(const std::string& folder, const std::string& key);

/// Each key has a file of its own, as a kernel is a thousand times larger than a timing, and a process needs few.
/// Nobody needs a lock. Throws `UnusableCacheFile`.
void write_built(const std::string& folder, const std::string& key, std::string_view bytes);

/// Removes the least recently used files past `capacity`.
void prune_built(const std::string& folder, std::size_t capacity);

}  // namespace cudnnxx::detail
