#include "planner/cache.hpp"

#include <algorithm>
#include <cstdio>

#include "base/errors.hpp"

namespace cudnnxx {

namespace detail {

namespace {

// In the file, a verdict is an entry with this before its key, and with its text in the place of an engine's name.
constexpr std::string_view verdict_mark = "verdict on ";

Platform platform_of(const Target& target) {
  if (target.handle == nullptr) return {"a recorded profile", 0, cudnnGetVersion()};
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, target.device.index()), "reading the GPU's properties");
  return {properties.name, properties.multiProcessorCount, cudnnGetVersion()};
}

std::string on_gpu(const Target& target, std::string_view name) {
  return fmt::format("{} | GPU {}", name, target.device.index());
}

}  // namespace

std::string cache_key(std::string_view description, const Policy& policy, const Platform& platform) {
  std::string key;
  for (const char c : fmt::format("{} | {} | {}, {} SMs | cuDNN {}", description, policy, platform.gpu,
                                  platform.multiprocessors, platform.cudnn_version)) {
    if (c == '\t' || c == '\n' || c == '%') {
      key += fmt::format("%{:02x}", static_cast<int>(c));
    } else {
      key += c;
    }
  }
  return key;
}

CacheState::CacheState(PlanCacheOptions options)
    : options_{std::move(options)},
      plans_{options_.capacity},
      shared_{options_.capacity},
      measurements_{options_.capacity},
      verdicts_{options_.capacity},
      file_usable_{!options_.file.empty()} {
  with_file([&] {
    for (auto& [key, measurements] : read_cache_file(options_.file)) shelf_for(key).put(key, std::move(measurements));
  });
}

std::string CacheState::key(const Target& target, std::string_view description, const Policy& policy) {
  const std::scoped_lock lock{mutex_};
  auto known = platforms_.find(target.device.index());
  if (known == platforms_.end()) known = platforms_.emplace(target.device.index(), platform_of(target)).first;
  return cache_key(description, policy, known->second);
}

SharedPlan CacheState::find_plan(const std::string& key) {
  const std::scoped_lock lock{mutex_};
  const SharedPlan* plan = plans_.find(key);
  ++(plan != nullptr ? statistics_.hits : statistics_.misses);
  return plan != nullptr ? *plan : nullptr;
}

void CacheState::store_plan(const std::string& key, SharedPlan plan) {
  const std::scoped_lock lock{mutex_};
  plans_.put(key, std::move(plan));
}

Measurements CacheState::find_measurements(const std::string& key) {
  {
    const std::scoped_lock lock{mutex_};
    if (const Measurements* known = shelf_for(key).find(key)) return *known;
  }
  Measurements found;
  with_file([&] {
    const CacheEntries entries = read_cache_file(options_.file);
    const auto entry = std::ranges::find(entries, key, &CacheEntries::value_type::first);
    if (entry == entries.end()) return;
    found = entry->second;
    const std::scoped_lock lock{mutex_};
    shelf_for(key).put(key, found);
  });
  return found;
}

void CacheState::store_measurements(const std::string& key, Measurements measurements) {
  store(key, std::move(measurements), statistics_.searches);
}

std::optional<std::string> CacheState::find_verdict(const std::string& key) {
  const Measurements found = find_measurements(std::string{verdict_mark} + key);
  return found.empty() ? std::nullopt : std::optional{found[0].engine};
}

void CacheState::store_verdict(const std::string& key, const std::string& fault) {
  store(std::string{verdict_mark} + key, {{fault}}, statistics_.checks);
}

std::optional<std::string> CacheState::find_built(const Target& target, std::string_view name) {
  std::optional<std::string> found;
  with_folder([&] { found = read_built(folder(), key(target, name, {})); });
  return found;
}

void CacheState::store_built(const Target& target, std::string_view name, std::string_view bytes) {
  with_folder([&] {
    write_built(folder(), key(target, name, {}), bytes);
    if (writes_to_pruning_-- > 0) return;
    writes_to_pruning_ = options_.capacity / 64;
    prune_built(folder(), options_.capacity);
  });
}

void CacheState::count_load() {
  const std::scoped_lock lock{mutex_};
  ++statistics_.loads;
}

std::shared_ptr<void> CacheState::find_any(const Target& target, std::string_view name) {
  const std::scoped_lock lock{mutex_};
  const std::shared_ptr<void>* item = shared_.find(on_gpu(target, name));
  return item != nullptr ? *item : nullptr;
}

void CacheState::store_shared(const Target& target, std::string_view name, std::shared_ptr<void> item) {
  const std::scoped_lock lock{mutex_};
  shared_.put(on_gpu(target, name), std::move(item));
}

Lru<std::string, Measurements>& CacheState::shelf_for(const std::string& key) {
  return key.starts_with(verdict_mark) ? verdicts_ : measurements_;
}

void CacheState::store(const std::string& key, Measurements measurements, std::size_t& counter) {
  with_file([&] { add_to_cache_file(options_.file, key, measurements, options_.capacity); });
  const std::scoped_lock lock{mutex_};
  ++counter;
  shelf_for(key).put(key, std::move(measurements));
}

PlanCache::Statistics CacheState::statistics() const {
  const std::scoped_lock lock{mutex_};
  PlanCache::Statistics statistics = statistics_;
  statistics.plans = plans_.size();
  statistics.timings = measurements_.size();
  return statistics;
}

void CacheState::with_file(const std::function<void()>& action) {
  const std::scoped_lock lock{file_mutex_};
  if (!file_usable_) return;
  std::string warning;
  try {
    return action();
  } catch (const DamagedCacheFile& error) {
    warning = fmt::format("the plan cache {} is damaged and will be replaced: {}", options_.file, error.what());
  } catch (const UnusableCacheFile& error) {
    file_usable_ = false;
    warning = fmt::format("the plan cache {} is ignored and left as it is: {}", options_.file, error.what());
  }
  warn(warning);
}

void CacheState::with_folder(const std::function<void()>& action) {
  with_file([&] {
    try {
      action();
    } catch (const DamagedCacheFile& error) {
      warn(fmt::format("a file in {} is damaged and will be replaced: {}", folder(), error.what()));
    } catch (const UnusableCacheFile& error) {
      warn(fmt::format("kernels cannot be kept in {}: {}", folder(), error.what()));
    }
  });
}

void CacheState::warn(const std::string& warning) {
  if (warning == std::exchange(last_warning_, warning)) return;
  if (options_.on_warning) return options_.on_warning(warning);
  fmt::print(stderr, "cudnnxx: warning: {}\n", warning);
}

}  // namespace detail

PlanCache::PlanCache(PlanCacheOptions options, Location where) {
  detail::at(where, [&] { detail::require(options.capacity > 0, "a plan cache's capacity must be at least 1"); });
  state_ = std::make_unique<detail::CacheState>(std::move(options));
}

PlanCache::~PlanCache() = default;

PlanCache::Statistics PlanCache::statistics() const { return state_->statistics(); }

}  // namespace cudnnxx
