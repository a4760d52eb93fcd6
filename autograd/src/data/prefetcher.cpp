#include "data/prefetcher.hpp"

#include <omp.h>

#include <algorithm>

#include "base/check.hpp"
#include "core/tensor_impl.hpp"
#include "device/gpu.hpp"
#include "ops/elementwise/copy.hpp"

namespace autograd::detail {
namespace {

std::optional<Layout> host_layout(const Tensor& value) {
  if (!value.defined()) return std::nullopt;
  Layout layout = dense_like(layout_of(value));
  layout.device = Device::cpu();
  return layout;
}

std::string describe(const std::optional<Layout>& layout) {
  return layout ? fmt::format("{} {}", layout->dtype, layout->shape) : "undefined";
}

}  // namespace

Prefetcher::Prefetcher(data::SharedDataset dataset, std::int64_t sample, Device device, std::int64_t most_examples,
                       int workers)
    : dataset_(std::move(dataset)), sample_(sample), device_(device), most_examples_(most_examples) {
  const data::Example example = dataset_->get(sample, 0);
  require(example.input.defined(), "DataLoader", "the input of example {} is undefined", sample);
  fields_[0].layout = host_layout(example.input);
  fields_[1].layout = host_layout(example.target);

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

Prefetcher::Column Prefetcher::prepare(Field& field, std::int64_t examples) const {
  if (!field.layout) return {};
  Layout layout = *field.layout;
  layout.strides.insert(layout.strides.begin(), std::max<std::int64_t>(layout.numel(), 1));
  layout.shape.insert(layout.shape.begin(), examples);
  layout.device = device_;
  Column column{allocate(std::move(layout))};
  column.host = data_of<char>(column.batch);
  if constexpr (gpu::is_built) {
    if (device_.is_cpu() || column.batch.numel() == 0) return column;
    if (field.idle.empty()) field.idle.push_back(gpu::make_staging(device_, most_examples_ * field.bytes()));
    column.staging = std::move(field.idle.front());
    field.idle.pop_front();
    column.host = static_cast<char*>(column.staging->host());
  }
  return column;
}

void Prefetcher::submit(std::span<const std::int64_t> indices, std::span<const std::int64_t> seeds) {
  Job job{
      {indices.begin(), indices.end()}, {seeds.begin(), seeds.end()}, std::vector<std::exception_ptr>(indices.size())};
  for (std::size_t i = 0; i < fields_.size(); ++i) job.columns[i] = prepare(fields_[i], std::ssize(indices));
  {
    const std::scoped_lock lock{mutex_};
    jobs_.push_back(std::move(job));
  }
  submitted_.notify_all();
}

void Prefetcher::store(const Field& field, const Tensor& value, std::int64_t index, std::size_t slot,
                       char* host) const {
  const std::optional<Layout>& wanted = field.layout;
  const bool fits =
      value.defined() ? wanted && value.shape() == wanted->shape && value.dtype() == wanted->dtype : !wanted;
  if (!fits) {
    fail("DataLoader", "the {} of example {} is {}, but that of example {} is {}", field.name, index,
         describe(host_layout(value)), sample_, describe(wanted));
  }
  if (!wanted) return;
  require(value.device().is_cpu(), "DataLoader", "expected examples on the CPU, got one on {}", value.device());
  const Tensor source = layout_of(value).has_strides(wanted->strides) ? value : copy_as(value.detach(), *wanted);
  std::copy_n(data_of<const char>(source), field.bytes(), host + (slot * field.bytes()));
}

bool Prefetcher::work(std::unique_lock<std::mutex>& lock) {
  const auto open = std::ranges::find_if(jobs_, [](const Job& job) { return job.claimed < job.indices.size(); });
  if (open == jobs_.end()) return false;
  Job& job = *open;
  const std::size_t slot = job.claimed++;
  lock.unlock();
  try {
    const std::int64_t index = job.indices[slot];
    const data::Example example = dataset_->get(index, job.seeds[slot]);
    store(fields_[0], example.input, index, slot, job.columns[0].host);
    store(fields_[1], example.target, index, slot, job.columns[1].host);
  } catch (...) {
    job.errors[slot] = std::current_exception();
  }
  lock.lock();
  if (++job.finished == job.indices.size()) finished_.notify_one();
  return true;
}

data::Example Prefetcher::take() {
  std::unique_lock lock{mutex_};
  while (jobs_.front().finished < jobs_.front().indices.size()) {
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
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    Column& column = job.columns[i];
    if (column.staging == nullptr) continue;
    column.staging->upload(data_of(column.batch), std::ssize(job.indices) * fields_[i].bytes());
    fields_[i].idle.push_back(std::move(column.staging));
  }
  return {job.columns[0].batch, job.columns[1].batch};
}

}  // namespace autograd::detail
