#pragma once

#include <filesystem>
#include <vector>

#include "ranks.hpp"
#include "settings.hpp"

namespace programs {

/// The files of one run.
struct RunFiles {
  std::filesystem::path path;

  [[nodiscard]] std::filesystem::path checkpoint() const { return path / "checkpoint.safetensors"; }
  [[nodiscard]] std::filesystem::path model() const { return path / "model.safetensors"; }
  [[nodiscard]] std::filesystem::path metrics() const { return path / "metrics.csv"; }
  [[nodiscard]] std::filesystem::path curves() const { return path / "curves.svg"; }

  [[nodiscard]] bool has_results() const;
  /// "--out PATH", as it is typed in a shell.
  [[nodiscard]] std::string flag() const;
};

/// For --resume: sets `out` to the run that it means, or with a notice clears `resume` if there is none. A collective.
void find_run_to_resume(Settings& settings, const ProcessGroup& group);

/// The folder of one run's results. While this lives, no other run can take it. If it stays empty, it goes again.
class RunFolder : public RunFiles {
 public:
  /// Makes the folder and finds out now, not after the training, whether it can be written. Throws autograd::FileError
  /// if it cannot, or if it has another run's results and the settings neither resume nor overwrite just those.
  /// Rank 0 does all that, and tells the others.
  RunFolder(const Settings& settings, const ProcessGroup& group);

  /// Removes the folders that were made for this run, if they are empty. A signal handler may call it.
  void remove_if_unused() const noexcept { lock_.remove_if_unused(); }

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
    void remove_if_unused() const noexcept;

   private:
    int descriptor_ = -1;
    std::vector<std::filesystem::path> made_;  ///< The deepest first.
  };

  void claim(const std::filesystem::path& folder, bool may_have_results);
  void claim_next();

  Lock lock_;
};

}  // namespace programs
