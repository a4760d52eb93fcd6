#pragma once

#include <functional>

#include <cudnnxx/stream.hpp>

namespace cudnnxx::detail {

/// Of one run, in milliseconds.
struct Timing {
  double device = 0;
  /// What enqueuing it takes. It is the real cost where it is the larger and runs follow each other, as slices do.
  double host = 0;

  bool operator==(const Timing&) const = default;
};

/// Calls `launch` so many times, and waits for the stream. Several runs start only once all are enqueued, so that the
/// GPU is timed and not the host feeding it.
[[nodiscard]] Timing time_launches(StreamView stream, int runs, const std::function<void()>& launch);

}  // namespace cudnnxx::detail
