#include "data/prefetcher.hpp"

#include <omp.h>

#include <algorithm>
#include <utility>

#include "base/check.hpp"
#include "core/tensor_impl.hpp"
#include "device/gpu.hpp"
#include "ops/elementwise/copy.hpp"

namespace autograd::detail {
namespace {

std::int64_t dense_bytes(const Layout& layout) { return layout.numel() * element_size(layout.dtype); }

/// Writes `value` to `host` in the dense `layout`.
void write_dense(const Tensor& value, const Layout& layout, char* host) {
  const Tensor source = layout_of(value).has_strides(layout.strides) ? value : copy_as(value.detach(), layout);
  std::copy_n(data_of<const char>(source), dense_bytes(layout), host);
}

StateDict fields_on_host(const data::Example& example) {
  StateDict fields = fields_of("DataLoader", example);
  for (const auto& [name, value] : fields) {
    require(value.device().is_cpu(), "DataLoader", "expected examples on the CPU, got one on {}", value.device());
  }
  return fields;
}

}  // namespace

Prefetcher::Prefetcher(data::SharedDataset dataset, std::int64_t sample, Device device, data::Collate collate,
                       int workers)
    : dataset_(std::move(dataset)),
      device_(device),
      collate_(std::move(collate)),
      sample_{collate_ ? StateDict{} : fields_on_host(dataset_->get(sample, 0)), sample} {
  for (const auto& [name, value] : sample_.fields) rows_[name] = dense_like(layout_of(value));

  const auto serve = [this] {
    // Otherwise each worker that runs an op would start a team of its own.
    omp_set_num_threads(1);
    std::unique_lock lock{mutex_};
    while (!stopping_) {
      if (!work(lock)) submitted_.wait(lock);
    }
  };
  try {
    while (std::ssize(workers_) < workers) workers_.emplace_back(serve);
  } catch (const std::system_error& error) {
    stop();
    fail<Error>("DataLoader", "cannot start {} workers: {}", workers, error.what());
  }
}

Prefetcher::~Prefetcher() { stop(); }

void Prefetcher::stop() {
  {
    const std::scoped_lock lock{mutex_};
    stopping_ = true;
  }
  submitted_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

Prefetcher::Column Prefetcher::prepare(const std::string& name, Layout layout) {
  const std::int64_t bytes = dense_bytes(layout);
  layout.device = device_;
  Column column{allocate(std::move(layout))};
  column.host = data_of<char>(column.batch);
  if constexpr (gpu::is_built) {
    if (device_.is_cpu() || bytes == 0) return column;
    Buffer& buffer = column.buffer;
    if (std::deque<Buffer>& idle = idle_[name]; !idle.empty()) {
      buffer = std::move(idle.front());
      idle.pop_front();
    }
    if (buffer.bytes < bytes) {
      // Pinning is slow, so a buffer grows only a few times.
      buffer.bytes = std::max(bytes, buffer.bytes + (buffer.bytes / 2));
      buffer.staging = gpu::make_staging(device_, buffer.bytes);
    }
    column.host = static_cast<char*>(buffer.staging->host());
  }
  return column;
}

Tensor Prefetcher::deliver(const std::string& name, Column column) {
  if (column.buffer.staging != nullptr) {
    column.buffer.staging->upload(data_of(column.batch), dense_bytes(layout_of(column.batch)));
    idle_[name].push_back(std::move(column.buffer));
  }
  return column.batch;
}

void Prefetcher::submit(std::span<const std::int64_t> indices, std::span<const std::int64_t> seeds) {
  Job job{
      {indices.begin(), indices.end()}, {seeds.begin(), seeds.end()}, std::vector<std::exception_ptr>(indices.size())};
  if (collate_) job.examples.resize(indices.size());
  for (const auto& [name, row] : rows_) {
    Layout layout = row;
    layout.strides.insert(layout.strides.begin(), std::max<std::int64_t>(row.numel(), 1));
    layout.shape.insert(layout.shape.begin(), std::ssize(indices));
    job.columns[name] = prepare(name, std::move(layout));
  }
  {
    const std::scoped_lock lock{mutex_};
    jobs_.push_back(std::move(job));
  }
  submitted_.notify_all();
}

void Prefetcher::fetch(Job& job, std::size_t slot) const try {
  data::Example example = dataset_->get(job.indices[slot], job.seeds[slot]);
  if (collate_) {
    job.examples[slot] = std::move(example);
    return;
  }
  const Numbered given{fields_on_host(example), job.indices[slot]};
  check_alike("DataLoader", given, sample_);
  for (const auto& [name, row] : rows_) {
    write_dense(given.fields.at(name), row, job.columns.at(name).host + (slot * dense_bytes(row)));
  }
} catch (...) {
  job.errors[slot] = std::current_exception();
}

void Prefetcher::collate(Job& job) const try {
  if (std::ranges::any_of(job.errors, [](const std::exception_ptr& error) { return error != nullptr; })) return;
  job.collated = fields_on_host(collate_(std::exchange(job.examples, {})));
} catch (...) {
  job.errors.front() = std::current_exception();
}

bool Prefetcher::work(std::unique_lock<std::mutex>& lock) {
  const auto open = std::ranges::find_if(jobs_, [](const Job& job) { return job.claimed < job.indices.size(); });
  if (open == jobs_.end()) return false;
  Job& job = *open;
  const std::size_t slot = job.claimed++;
  lock.unlock();
  fetch(job, slot);
  lock.lock();
  if (++job.fetched < job.indices.size()) return true;
  if (collate_) {
    lock.unlock();
    collate(job);
    lock.lock();
  }
  job.is_finished = true;
  finished_.notify_one();
  return true;
}

data::Example Prefetcher::take() {
  std::unique_lock lock{mutex_};
  while (!jobs_.front().is_finished) {
    if (workers_.empty()) {
      work(lock);
    } else {
      finished_.wait(lock);
    }
  }
  Job job = std::move(jobs_.front());
  jobs_.pop_front();
  lock.unlock();

  for (const std::exception_ptr& error : job.errors) {
    if (error) std::rethrow_exception(error);
  }
  if (!collate_) {
    return example_of(sample_.fields, [&](const std::string& name, const Tensor& /*value*/) {
      return deliver(name, std::move(job.columns.at(name)));
    });
  }
  // This copies on the CPU too, since a collate function may hand on the dataset's own memory.
  return example_of(job.collated, [&](const std::string& name, const Tensor& value) {
    const Layout layout = dense_like(layout_of(value));
    Column column = prepare(name, layout);
    write_dense(value, layout, column.host);
    return deliver(name, std::move(column));
  });
}

}  // namespace autograd::detail
