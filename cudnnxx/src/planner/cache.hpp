#pragma once

#include <map>
#include <mutex>

#include <cudnnxx/detail/lru.hpp>
#include <cudnnxx/plan_cache.hpp>

#include "planner/cache_file.hpp"

namespace cudnnxx::detail {

/// What a timing depends on besides the problem and the policy.
struct Platform {
  std::string gpu;
  int multiprocessors = 0;
  std::size_t cudnn_version = 0;
};

/// One line with no tabs. The key is kept whole, not hashed, so that two problems can never share one.
[[nodiscard]] std::string cache_key(std::string_view description, const Policy& policy, const Platform& platform);

/// The inside of a `PlanCache`. Every member is thread-safe. No lock is held while a plan is built or timed, so two
/// threads may both search for one problem; the later result stays.
class CacheState {
 public:
  explicit CacheState(PlanCacheOptions options);
  [[nodiscard]] static CacheState& of(PlanCache& cache) noexcept { return *cache.state_; }

  [[nodiscard]] std::string key(const Target& target, std::string_view description, const Policy& policy);

  /// Null if there is none.
  [[nodiscard]] SharedPlan find_plan(const std::string& key);
  void store_plan(const std::string& key, SharedPlan plan);

  /// Empty if there are none. Looks in the file too, where another process may have put them.
  [[nodiscard]] Measurements find_measurements(const std::string& key);
  void store_measurements(const std::string& key, Measurements measurements);

  /// What a check found wrong with an engine, which is empty if it was right. Nothing if there has been no check.
  [[nodiscard]] std::optional<std::string> find_verdict(const std::string& key);
  void store_verdict(const std::string& key, const std::string& fault);

  /// Whether there is a folder for what has been built.
  [[nodiscard]] bool has_folder() const noexcept { return !options_.file.empty(); }
  /// What this or another process stored under the name for the target's platform, whatever its policy.
  [[nodiscard]] std::optional<std::string> find_built(const Target& target, std::string_view name);
  void store_built(const Target& target, std::string_view name, std::string_view bytes);
  void count_load();

  /// What plans on the target's GPU share in memory under this name, or null. A name must always have one type.
  template <class T>
  [[nodiscard]] std::shared_ptr<T> find_shared(const Target& target, std::string_view name) {
    return std::static_pointer_cast<T>(find_any(target, name));
  }
  void store_shared(const Target& target, std::string_view name, std::shared_ptr<void> item);

  [[nodiscard]] PlanCache::Statistics statistics() const;

 private:
  [[nodiscard]] Lru<std::string, Measurements>& shelf_for(const std::string& key);
  [[nodiscard]] std::shared_ptr<void> find_any(const Target& target, std::string_view name);
  [[nodiscard]] std::string folder() const { return options_.file + ".kernels"; }
  void store(const std::string& key, Measurements measurements, std::size_t& counter);
  /// Does `action` if there is a file to use, and turns its failure into a warning.
  void with_file(const std::function<void()>& action);
  /// The same for the folder, whose failures leave the file in use.
  void with_folder(const std::function<void()>& action);
  void warn(const std::string& warning);

  const PlanCacheOptions options_;
  mutable std::mutex mutex_;
  Lru<std::string, SharedPlan> plans_;
  Lru<std::string, std::shared_ptr<void>> shared_;
  Lru<std::string, Measurements> measurements_;
  Lru<std::string, Measurements> verdicts_;
  std::map<int, Platform> platforms_;
  PlanCache::Statistics statistics_;

  // Recursive, because a warning handler may plan.
  std::recursive_mutex file_mutex_;
  bool file_usable_;
  std::string last_warning_;
  /// How many more files may be written before the folder is looked through for old ones.
  std::size_t writes_to_pruning_ = 0;
};

}  // namespace cudnnxx::detail
