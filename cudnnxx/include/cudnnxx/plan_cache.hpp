#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <cudnnxx/error.hpp>

namespace cudnnxx {

namespace detail {
class CacheState;
}

/// How much a `PlanCache` keeps, and where.
struct PlanCacheOptions {
  /// How many plans, how many problems' timings, how many verdicts and how many files of kernels are kept. The least
  /// recently used go first.
  std::size_t capacity = 4096;
  /// A file that keeps the timings and verdicts for other processes. Empty for none. Compiled kernels go beside it,
  /// into a folder of the same name plus ".kernels". Whoever can write there chooses what the GPU runs.
  std::string file;
  /// Told when the file cannot be used. Planning goes on without it. By default, prints to standard error.
  std::function<void(std::string_view)> on_warning;
};

/// Remembers plans and their kernels, what timed searches measured and what checks found, by problem, policy, GPU and
/// cuDNN version. Name it in `Policy::cache`. Threads can share a cache, and processes can share its file.
class PlanCache {
 public:
  /// What the cache has done since it was made, and what it holds.
  struct Statistics {
    std::size_t hits = 0;      ///< plans handed out again
    std::size_t misses = 0;    ///< plans built
    std::size_t searches = 0;  ///< problems that had to be timed
    std::size_t plans = 0;     ///< plans held now
    std::size_t timings = 0;   ///< problems whose timings are held now
    std::size_t checks = 0;    ///< engines whose results had to be checked
    std::size_t loads = 0;     ///< kernels that were read from the folder, and not compiled
  };

  /// Throws `InvalidArgument` for a capacity of 0.
  explicit PlanCache(PlanCacheOptions options = {}, Location where = Location::current());
  PlanCache(const PlanCache&) = delete;
  PlanCache& operator=(const PlanCache&) = delete;
  ~PlanCache();

  [[nodiscard]] Statistics statistics() const;

 private:
  friend class detail::CacheState;

  std::unique_ptr<detail::CacheState> state_;
};

}  // namespace cudnnxx
