#pragma once

#include <chrono>

#include "run_folder.hpp"

namespace programs {

/// While this lives, SIGINT and SIGTERM ask the run to stop. If it then makes no progress for much longer than any of
/// its steps has taken, or another signal comes, the process ends without it. There is one at a time.
class StopRequest {
 public:
  explicit StopRequest(const RunFolder& folder);
  StopRequest(const StopRequest&) = delete;
  StopRequest& operator=(const StopRequest&) = delete;
  ~StopRequest();

  /// The signal that has come to this process, or 0.
  [[nodiscard]] static int signal();

  /// To be called after each piece of work.
  void note_progress();
  /// Gives a slow disk its time, until the next `note_progress`.
  static void note_saving();

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  std::chrono::steady_clock::duration longest_{};
};

/// Ends the process as the signal would have, which tells a shell's loop to stop too.
[[noreturn]] void end_by_signal(int signal);

}  // namespace programs
