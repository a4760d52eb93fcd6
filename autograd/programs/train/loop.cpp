#include "loop.hpp"

#include <atomic>
#include <autograd/error.hpp>
#include <autograd/io/atomic_file.hpp>
#include <chrono>
#include <csignal>
#include <ctime>

#include "progress.hpp"

namespace programs {
namespace {

namespace ag = autograd;
using Clock = std::chrono::steady_clock;

std::atomic<int> caught_signal = 0;

/// The first signal asks for a stop. A later one ends the program at once, unless it is the echo that comes when a
/// tool such as `timeout` signals both the process and its group.
void on_signal(int signal) {
  static std::atomic<std::time_t> first_time = 0;
  const std::time_t now = std::time(nullptr);
  if (caught_signal == 0) {
    first_time = now;
    caught_signal = signal;
  } else if (now - first_time > 1) {
    end_by_signal(signal);
  }
}

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

void write_text(const std::filesystem::path& path, const std::string& text) {
  ag::AtomicFile file{path};
  file.write(text);
  file.commit();
}

void write_reports(Trainer& trainer, const RunFolder& folder, const LoopOptions& options) {
  write_text(folder.metrics(), to_csv(trainer.metrics().epochs));
  write_text(folder.curves(), to_svg(trainer.metrics().epochs, options.epochs, options.held_name));
}

void save(Trainer& trainer, const RunFolder& folder, const LoopOptions& options) {
  // A run that has diverged throws here, and keeps its last good checkpoint.
  static_cast<void>(trainer.score());
  if (trainer.group().rank() == 0) {
    trainer.checkpoint().save(folder.checkpoint(), options.metadata);
    // Until now, a run that is being overwritten was whole.
    std::filesystem::remove(folder.model());
    write_reports(trainer, folder, options);
  }
  // A rank that went on to stop would have the launcher end rank 0 before it had saved.
  trainer.group().barrier();
}

/// Takes steps until the epoch ends, a checkpoint is due or a signal comes.
void train_for_a_while(Trainer& trainer, Progress& progress, const LoopOptions& options) {
  const Clock::time_point start = Clock::now();
  bool goes_on = true;
  for (std::int64_t steps = 0; goes_on; ++steps) {
    trainer.step();
    const bool pauses = caught_signal != 0 || seconds_since(start) >= options.save_every;
    goes_on = !trainer.awaits_validation() && greatest(trainer.group(), pauses ? 1 : 0) == 0;
    if (steps % options.steps_per_report == 0 || !goes_on) {
      progress.update(trainer.epoch(), trainer.examples(), trainer.score().loss);
    }
  }
  trainer.metrics().seconds += seconds_since(start);
}

}  // namespace

void end_by_signal(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

int run_loop(Trainer& trainer, const RunFolder& folder, const LoopOptions& options) {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, on_signal);
  const ProcessGroup& group = trainer.group();
  // A signal to any rank stops them all at the same step.
  const auto stop_signal = [&] { return greatest(group, caught_signal); };
  // A kill may have come between a checkpoint and its reports.
  if (folder.resumes() && group.rank() == 0) write_reports(trainer, folder, options);
  Progress progress{options.epochs, trainer.examples_per_epoch()};
  while (trainer.epoch() <= options.epochs && stop_signal() == 0) {
    try {
      if (!trainer.awaits_validation()) train_for_a_while(trainer, progress, options);
      if (trainer.awaits_validation() && stop_signal() == 0) {
        trainer.finish_epoch();
        const Score held = trainer.metrics().epochs.back().held;
        fmt::print("  {} loss {:.4f}  accuracy {:.2f}%\n", options.held_name, held.loss, 100 * held.accuracy);
      }
    } catch (const ag::FileError& error) {
      // Other ranks are in the middle of the step, so there is nothing whole to save.
      if (group.size() > 1 || (trainer.epoch() == 1 && trainer.examples() == 0)) throw;
      save(trainer, folder, options);
      throw ag::FileError(
          fmt::format("{}\nThe run is saved. Repair or replace that file and give --resume, or remove it "
                      "and start again with --overwrite.",
                      error.what()));
    }
    save(trainer, folder, options);
  }
  return trainer.epoch() <= options.epochs ? stop_signal() : 0;
}

}  // namespace programs
