#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "autograd/data/dataset.hpp"
#include "base/layout.hpp"
#include "device/gpu/staging.hpp"

namespace autograd::detail {

/// Fetches examples on worker threads, straight into their batches. The workers share each batch, so the first is ready
/// as early as it can be. They never call CUDA: the thread that submits and takes does.
class Prefetcher {
 public:
  /// Batches are for `device`, and have at most `most_examples`. Example `sample` shows what all must be like.
  Prefetcher(data::SharedDataset dataset, std::int64_t sample, Device device, std::int64_t most_examples, int workers);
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
  /// The inputs or the targets of a batch.
  struct Column {
    Tensor batch{};
    std::unique_ptr<gpu::Staging> staging{};
    char* host = nullptr;  ///< Where the workers write.
  };

  struct Job {
    std::vector<std::int64_t> indices;
    std::vector<std::int64_t> seeds;
    std::vector<std::exception_ptr> errors;
    std::array<Column, 2> columns{};
    std::size_t claimed = 0;
    std::size_t finished = 0;
  };

  /// What examples have as their input, or as their target.
  struct Field {
    const char* name;
    std::optional<Layout> layout{};  ///< Dense, on the CPU; nothing for an undefined tensor.
    std::deque<std::unique_ptr<gpu::Staging>> idle{};

    [[nodiscard]] std::int64_t bytes() const { return layout->numel() * element_size(layout->dtype); }
  };

  Column prepare(Field& field, std::int64_t examples) const;
  void store(const Field& field, const Tensor& value, std::int64_t index, std::size_t slot, char* host) const;
  /// Fetches the oldest example that nobody has claimed, without the lock, and says whether there was one.
  bool work(std::unique_lock<std::mutex>& lock);
  void stop();

  data::SharedDataset dataset_;
  std::int64_t sample_;
  Device device_;
  std::int64_t most_examples_;
  std::array<Field, 2> fields_{{{"input"}, {"target"}}};

  std::mutex mutex_;
  std::condition_variable submitted_;
  std::condition_variable finished_;
  std::deque<Job> jobs_;  ///< Only the submitting thread adds and removes them.
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace autograd::detail
