#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "autograd/data/dataset.hpp"
#include "base/layout.hpp"
#include "data/fields.hpp"
#include "device/gpu/staging.hpp"

namespace autograd::detail {

/// Fetches examples on worker threads: straight into their batches, or for a collate function, which the worker that
/// ends a batch calls. The workers share each batch, so the first is ready as early as it can be. They never call CUDA:
/// the thread that submits and takes does.
class Prefetcher {
 public:
  /// Batches are for `device`. If there is no `collate`, example `sample` shows what all must be like.
  Prefetcher(data::SharedDataset dataset, std::int64_t sample, Device device, data::Collate collate, int workers);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  /// Waits only for the examples that are being fetched.
  ~Prefetcher();

  void submit(std::span<const std::int64_t> indices, std::span<const std::int64_t> seeds);

  /// The batches that were submitted and not taken.
  [[nodiscard]] std::int64_t pending() const { return std::ssize(jobs_); }

  /// Waits for the oldest batch. Throws what the first of its examples to fail threw.
  data::Example take();

 private:
  struct Buffer {
    std::unique_ptr<gpu::Staging> staging{};
    std::int64_t bytes = 0;
  };

  /// One field of a batch.
  struct Column {
    Tensor batch{};
    Buffer buffer{};
    char* host = nullptr;  ///< Where its values are written.
  };

  struct Job {
    std::vector<std::int64_t> indices;
    std::vector<std::int64_t> seeds;
    std::vector<std::exception_ptr> errors;
    std::map<std::string, Column> columns{};
    std::vector<data::Example> examples{};  ///< For the collate function.
    StateDict collated{};
    std::size_t claimed = 0;
    std::size_t fetched = 0;
    bool is_finished = indices.empty();
  };

  Column prepare(const std::string& name, Layout layout);
  /// Returns the column's batch, once its values are on their way to the device.
  Tensor deliver(const std::string& name, Column column);
  void fetch(Job& job, std::size_t slot) const;
  void collate(Job& job) const;
  /// Fetches the oldest example that nobody has claimed, without the lock, and says whether there was one.
  bool work(std::unique_lock<std::mutex>& lock);
  void stop();

  data::SharedDataset dataset_;
  Device device_;
  data::Collate collate_;
  Numbered sample_;
  std::map<std::string, Layout> rows_;  ///< How each field of an example lies in its batch.
  std::map<std::string, std::deque<Buffer>> idle_;

  std::mutex mutex_;
  std::condition_variable submitted_;
  std::condition_variable finished_;
  std::deque<Job> jobs_;  ///< Only the submitting thread adds and removes them.
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace autograd::detail
