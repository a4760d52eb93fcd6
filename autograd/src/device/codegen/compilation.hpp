#pragma once

#include <atomic>
#include <future>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace autograd::detail::gpu {

/// Threads that compile the sources of formulas. NVRTC parses only one program at a time, and the headers take half of
/// that time, so several kernels share a program.
class Compilation {
 public:
  Compilation(int capability, std::vector<std::string> sources);

  /// Waits for the code of `source`. Null if that is not among them.
  [[nodiscard]] const std::string* code_of(const std::string& source) const;

 private:
  struct Batch {
    std::vector<std::string> sources;
    std::packaged_task<std::vector<std::string>()> job;
    std::shared_future<std::vector<std::string>> codes;
  };
  struct Place {
    std::size_t batch = 0;
    std::size_t member = 0;
  };

  std::vector<Batch> batches_;
  std::map<std::string, Place> places_;
  std::atomic<std::size_t> next_ = 0;
  std::vector<std::jthread> workers_;
};

}  // namespace autograd::detail::gpu
