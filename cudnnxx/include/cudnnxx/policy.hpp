#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <vector>

#include <cudnnxx/detail/printable.hpp>

namespace cudnnxx {

class Allocator;
class PlanCache;

/// How an engine is picked among those that the policy allows.
enum class Search {
  heuristics,  ///< cuDNN's first choice; times nothing
  timed,       ///< the fastest on this GPU, timed on scratch memory
};

/// The sizes that a convolution's batch may be sliced into, so that a faster engine fits the workspace limit.
enum class MicroBatch {
  undivided,      ///< no slices, unless the batch is too large for cuDNN
  powers_of_two,  ///< one search for each power of two below the batch
  all,            ///< one search for every size below the batch
};

/// What a plan may do to be fast. By default float means float, and half types accumulate in float.
struct Policy {
  /// The `workspace_limit` that limits nothing.
  static constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

  /// In bytes. An engine that wants more than the GPU has free is passed over too.
  std::size_t workspace_limit = unlimited;

  /// The same bits on every run and in every process, given the same GPU model and cuDNN. Timings vary, so this
  /// overrides `search` and `micro_batch`: the heuristics choose.
  bool deterministic = false;

  /// Tensor cores on float data, which round the inputs to 10 bits of mantissa.
  bool allow_tf32 = false;
  /// FFT and Winograd spread one value's rounding error over its neighbours.
  bool allow_fft = true;
  /// See `allow_fft`.
  bool allow_winograd = true;
  /// Winograd with larger tiles, which loses more precision. Needs `allow_winograd` too.
  bool allow_winograd_nonfused = false;
  /// Partial sums kept in a half type.
  bool allow_reduced_precision_reduction = false;

  /// Engines to leave out, named as plans report them. "eng28" covers "eng28:k2=3" too. Planning throws
  /// `InvalidArgument` for a name that no engine of any operation can have.
  std::vector<std::string> exclude;

  Search search = Search::heuristics;
  /// Anything but `undivided` implies a timed search.
  MicroBatch micro_batch = MicroBatch::undivided;

  /// Where plans and timings are remembered. Borrowed for the call that plans.
  PlanCache* cache = nullptr;

  /// Checks every engine against kernels of our own before it is used, for a GPU or a cuDNN that the tests have not
  /// seen. Without it, only a graph's engines are checked, unless the tests prove their pattern. Planning throws
  /// `NotSupported` for an operation that we have no kernels for.
  bool verify = false;

  /// Where searches and checks get their memory, in place of `cudaMallocAsync`. Borrowed for the call that plans.
  Allocator* allocator = nullptr;

  /// The one engine to use, named as in `exclude`; empty for any. The other fields still apply. An engine or knobs
  /// that cuDNN does not suggest are checked as by `verify`. Planning throws `NotSupported` if nothing matches.
  std::string engine;

  /// How many of the GPU's multiprocessors the engine may use, or 0 for all. Copies and fills around it are not
  /// limited. Planning throws `NotSupported` if no engine can keep to it.
  int multiprocessors = 0;

  using PrintedByCudnnxx = void;
  [[nodiscard]] std::string to_string() const;
};

/// What an engine does that bears on its results.
struct Numerics {
  bool tensor_cores = false;
  bool tf32 = false;
  bool fft = false;
  bool winograd = false;
  bool winograd_nonfused = false;
  bool reduced_precision_reduction = false;
  bool nondeterministic = false;
  /// Float inputs converted to a half type. No policy allows that.
  bool narrows_inputs = false;

  bool operator==(const Numerics&) const = default;

  using PrintedByCudnnxx = void;
  [[nodiscard]] std::string to_string() const;
};

}  // namespace cudnnxx
