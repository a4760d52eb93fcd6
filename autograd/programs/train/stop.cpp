#include "stop.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <ctime>
#include <string_view>
#include <utility>

namespace programs {
namespace {

// In seconds. Before the first step has ended there is nothing to lose.
constexpr unsigned patience_at_first = 3;
constexpr unsigned least_patience = 10;
constexpr unsigned patience_for_saving = 120;

std::atomic<int> caught_signal = 0;
std::atomic<unsigned> patience = patience_at_first;
std::atomic<const RunFolder*> open_folder = nullptr;

void give_up(int /*signal*/) {
  constexpr std::string_view text = "\ncudnnxx-train: ended without saving; its last checkpoint, if any, is whole\n";
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, text.data(), text.size());
  if (const RunFolder* const folder = open_folder) folder->remove_if_unused();
  end_by_signal(caught_signal);
}

/// A second signal at once is the echo that comes when a tool such as `timeout` signals both a process and its group.
void on_signal(int signal) {
  static std::atomic<std::time_t> first_time = 0;
  const std::time_t now = std::time(nullptr);
  if (caught_signal == 0) {
    first_time = now;
    caught_signal = signal;
    ::alarm(patience);
  } else if (now - first_time > 1) {
    give_up(signal);
  }
}

void set_patience(unsigned seconds) {
  patience = seconds;
  if (caught_signal != 0) ::alarm(seconds);
}

}  // namespace

StopRequest::StopRequest(const RunFolder& folder) {
  open_folder = &folder;
  std::signal(SIGALRM, give_up);
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, on_signal);
}

StopRequest::~StopRequest() {
  open_folder = nullptr;
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, SIG_DFL);
}

int StopRequest::signal() { return caught_signal; }

void StopRequest::note_progress() {
  const auto now = std::chrono::steady_clock::now();
  longest_ = std::max(longest_, now - std::exchange(last_, now));
  set_patience(least_patience + std::chrono::duration_cast<std::chrono::seconds>(3 * longest_).count());
}

void StopRequest::note_saving() { set_patience(patience_for_saving); }

void end_by_signal(int signal) {
  sigset_t all;
  sigfillset(&all);
  std::signal(signal, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &all, nullptr);
  std::raise(signal);
  // The first process of a container is immune to that.
  ::_exit(128 + signal);
}

}  // namespace programs
