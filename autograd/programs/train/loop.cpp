#include "loop.hpp"

#include <autograd/io/atomic_file.hpp>
#include <chrono>

#include "progress.hpp"
#include "stop.hpp"

namespace programs {
namespace {

namespace ag = autograd;
using Clock = std::chrono::steady_clock;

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

void save(Trainer& trainer, const RunFolder& folder, const LoopOptions& options, StopRequest& stop) {
  // A run that has diverged throws here, and keeps its last good checkpoint.
  trainer.check_health();
  StopRequest::note_saving();
  if (trainer.group().rank() == 0) {
    trainer.checkpoint().save(folder.checkpoint(), options.metadata);
    // Until now, a run that is being overwritten was whole. A link stays, for the new model to be saved through.
    if (exists(folder.model())) remove(canonical(folder.model()));
    write_reports(trainer, folder, options);
  }
  // A rank that went on to stop would have the launcher end rank 0 before it had saved.
  trainer.group().barrier();
  stop.note_progress();
}

/// Takes steps until the epoch ends, a checkpoint is due or a signal comes.
void train_for_a_while(Trainer& trainer, Progress& progress, const LoopOptions& options, StopRequest& stop) {
  const Clock::time_point start = Clock::now();
  bool goes_on = true;
  for (std::int64_t steps = 0; goes_on; ++steps) {
    trainer.step();
    stop.note_progress();
    const bool pauses = StopRequest::signal() != 0 || seconds_since(start) >= options.save_every;
    goes_on = !trainer.awaits_validation() && greatest(trainer.group(), pauses ? 1 : 0) == 0;
    if (steps % options.steps_per_report == 0 || !goes_on) {
      progress.update(trainer.epoch(), trainer.examples(), trainer.score().loss);
    }
  }
  trainer.metrics().seconds += seconds_since(start);
}

}  // namespace

int run_loop(Trainer& trainer, const RunFolder& folder, const LoopOptions& options) {
  StopRequest stop{folder};
  const ProcessGroup& group = trainer.group();
  // A signal to any rank stops them all at the same step.
  const auto stop_signal = [&] { return greatest(group, StopRequest::signal()); };
  const auto goes_on = [&] {
    stop.note_progress();
    return stop_signal() == 0;
  };
  // A kill may have come between a checkpoint and its reports.
  if (options.resumes && group.rank() == 0) write_reports(trainer, folder, options);
  Progress progress{options.epochs, trainer.examples_per_epoch()};
  while (trainer.epoch() <= options.epochs) {
    try {
      if (!trainer.awaits_validation()) train_for_a_while(trainer, progress, options, stop);
      if (trainer.awaits_validation() && goes_on() && trainer.finish_epoch(goes_on)) {
        const Score held = trainer.metrics().epochs.back().held;
        fmt::print("  {} loss {:.4f}  accuracy {:.2f}%\n", options.held_name, held.loss, 100 * held.accuracy);
      }
    } catch (const ag::FileError& error) {
      // Other ranks are in the middle of the step, so there is nothing whole to save.
      const bool saves = group.size() == 1 && (trainer.epoch() > 1 || trainer.examples() > 0);
      if (saves) save(trainer, folder, options, stop);
      throw UnreadablePicture(error, saves);
    }
    save(trainer, folder, options, stop);
    if (const int signal = stop_signal(); signal != 0 && trainer.epoch() <= options.epochs) return signal;
  }
  return 0;
}

}  // namespace programs
