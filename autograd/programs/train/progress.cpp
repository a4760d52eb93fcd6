#include "progress.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace programs {
namespace {

bool can_redraw() {
  const char* const term = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (term == nullptr || std::string_view{term} != "dumb");
}

int terminal_width() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(int epochs, std::int64_t images_per_epoch)
    : epochs_(epochs), images_per_epoch_(images_per_epoch), on_terminal_(can_redraw()) {}

double Progress::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

std::string Progress::describe(int epoch, std::int64_t images, double loss, int bar_width) const {
  const std::string filled(images * bar_width / images_per_epoch_, '#');
  const std::string bar = bar_width > 0 ? fmt::format("[{:.<{}}] ", filled, bar_width) : "";
  std::string line = fmt::format("epoch {:>{}}/{} {}{:3}%  loss {:.4f}", epoch, fmt::formatted_size("{}", epochs_),
                                 epochs_, bar, images * 100 / images_per_epoch_, loss);
  const std::int64_t done = images_so_far(epoch, images);
  if (done == first_images_) return line;
  const double speed = static_cast<double>(done - first_images_) / (seconds() - first_seconds_);
  const long left = std::lround(static_cast<double>((epochs_ * images_per_epoch_) - done) / speed);
  return fmt::format("{}  {:.0f} images/s  {}:{:02} left", line, speed, left / 60, left % 60);
}

void Progress::update(int epoch, std::int64_t images, double loss) {
  const double now = seconds();
  const bool is_first = first_images_ == 0;
  if (is_first) {
    first_seconds_ = now;
    first_images_ = images_so_far(epoch, images);
  }
  const bool ends_epoch = images == images_per_epoch_;
  if (!is_first && !ends_epoch && now - last_shown_ < (on_terminal_ ? 0.1 : 10)) return;
  last_shown_ = now;

  if (on_terminal_) {
    // A line that wraps cannot be redrawn.
    constexpr int text_width = 64;
    const int width = terminal_width() - 1;
    const std::string line = describe(epoch, images, loss, std::clamp(width - text_width, 0, 30));
    fmt::print("\r{:.{}}\x1b[K{}", line, width, ends_epoch ? "\n" : "");
  } else {
    fmt::print("{}\n", describe(epoch, images, loss, 0));
  }
  line_is_open_ = on_terminal_ && !ends_epoch;
  std::fflush(stdout);
}

Progress::~Progress() {
  if (line_is_open_) std::putchar('\n');
}

}  // namespace programs
