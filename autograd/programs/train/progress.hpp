#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace programs {

/// Reports on standard output: a bar that redraws itself on a terminal, and plain lines elsewhere.
class Progress {
 public:
  /// Starts the clock.
  Progress(int epochs, std::int64_t images_per_epoch);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Ends a bar that is unfinished.
  ~Progress();

  /// `images` of `epoch`, which counts from 1, are done, at a mean `loss`. The end of an epoch always leaves a line.
  void update(int epoch, std::int64_t images, double loss);

 private:
  [[nodiscard]] double seconds() const;
  [[nodiscard]] std::int64_t images_so_far(int epoch, std::int64_t images) const {
    return ((epoch - 1) * images_per_epoch_) + images;
  }
  [[nodiscard]] std::string describe(int epoch, std::int64_t images, double loss, int bar_width) const;

  int epochs_;
  std::int64_t images_per_epoch_;
  bool on_terminal_;
  bool line_is_open_ = false;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double last_shown_ = 0;
  // The first report includes tracing and planning, so the speed is measured from there.
  double first_seconds_ = 0;
  std::int64_t first_images_ = 0;
};

}  // namespace programs
