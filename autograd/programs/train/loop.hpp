#pragma once

#include <autograd/error.hpp>
#include <string>

#include "run_folder.hpp"
#include "trainer.hpp"

namespace programs {

struct LoopOptions {
  int epochs;
  int save_every;                 ///< The seconds between checkpoints inside an epoch.
  std::int64_t steps_per_report;  ///< Reading the loss waits for the GPU, which then idles until the next launch.
  std::string held_name;
  autograd::Metadata metadata;  ///< For the checkpoints.
  bool resumes;
};

struct UnreadablePicture : autograd::FileError {
  UnreadablePicture(const autograd::FileError& error, bool saved) : FileError(error), is_saved(saved) {}

  bool is_saved;  ///< Whether the run is.
};

/// Trains to the last epoch, with a checkpoint, the metrics and the curves after each. SIGINT, SIGTERM or an
/// UnreadablePicture ends it early, after a checkpoint. Returns the signal, or 0 if there was none.
int run_loop(Trainer& trainer, const RunFolder& folder, const LoopOptions& options);

}  // namespace programs
