#include "device/codegen/compilation.hpp"

#include <algorithm>
#include <functional>

#include "device/codegen/runtime_compiler.hpp"

namespace autograd::detail::gpu {

Compilation::Compilation(int capability, std::vector<std::string> sources) {
  std::erase_if(sources, [&](const std::string& source) { return !places_.try_emplace(source).second; });
  const std::ptrdiff_t threads = std::max(std::thread::hardware_concurrency(), 1U);
  // The first kernels let the first steps start the libraries. Contractions are the slowest to compile and come next,
  // so that all threads end together.
  std::stable_partition(sources.begin() + std::min(std::ssize(sources), threads), sources.end(),
                        [](const std::string& source) { return source.find("Supplier") != std::string::npos; });

  const std::ptrdiff_t most = std::min<std::ptrdiff_t>((std::ssize(sources) / (2 * threads)) + 1, 5);
  std::map<std::string, std::size_t> open_by_first_line;
  for (const std::string& source : sources) {
    const auto [open, is_new] = open_by_first_line.try_emplace(source.substr(0, source.find('\n')));
    if (is_new || std::ssize(batches_[open->second].sources) == most) {
      open->second = batches_.size();
      batches_.emplace_back();
    }
    places_[source] = {open->second, batches_[open->second].sources.size()};
    batches_[open->second].sources.push_back(source);
  }

  for (Batch& batch : batches_) {
    batch.job = decltype(batch.job){std::bind_front(compile_kernels, kernel_cache_folder(), capability, batch.sources)};
    batch.codes = batch.job.get_future();
  }
  while (std::ssize(workers_) < std::min(std::ssize(batches_), threads)) {
    workers_.emplace_back([this](const std::stop_token& stop) {
      for (std::size_t b = next_++; b < batches_.size() && !stop.stop_requested(); b = next_++) batches_[b].job();
    });
  }
}

const std::string* Compilation::code_of(const std::string& source) const {
  const auto found = places_.find(source);
  return found != places_.end() ? &batches_[found->second.batch].codes.get()[found->second.member] : nullptr;
}

}  // namespace autograd::detail::gpu
