#pragma once

#include <filesystem>

#include "ranks.hpp"
#include "settings.hpp"

namespace programs {

/// The folder of one run's results. While this lives, no other run can take it.
class RunFolder {
 public:
  /// Makes the folder and finds out now, not after the training, whether it can be written. Throws autograd::FileError
  /// if it cannot, or if it has another run's results and the settings neither resume nor overwrite them.
  /// Rank 0 does all that, and tells the others.
  RunFolder(const Settings& settings, const ProcessGroup& group);

  /// Whether there is a checkpoint to go on from, and that was asked for.
  [[nodiscard]] bool resumes() const { return resumes_; }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path checkpoint() const { return path_ / "checkpoint.safetensors"; }
  [[nodiscard]] std::filesystem::path model() const { return path_ / "model.safetensors"; }
  [[nodiscard]] std::filesystem::path metrics() const { return path_ / "metrics.csv"; }
  [[nodiscard]] std::filesystem::path curves() const { return path_ / "curves.svg"; }

 private:
  /// The kernel releases it when the process ends, however that happens.
  class Lock {
   public:
    Lock() = default;
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock();

    /// Makes `folder` if need be, and says whether it was free.
    bool take(const std::filesystem::path& folder);

   private:
    int descriptor_ = -1;
  };

  void prepare(const Settings& settings);
  [[nodiscard]] bool has_results() const;
  void claim(bool may_have_results);
  void claim_numbered(bool resume);

  std::filesystem::path path_;
  Lock lock_;
  bool resumes_ = false;
};

}  // namespace programs
