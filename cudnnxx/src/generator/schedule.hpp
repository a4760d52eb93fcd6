#pragma once

// Turns terms into kernels. A term is computed where it is read, unless that would repeat a fold or swell the code.
// The outputs are written last, by one kernel for each shape, which reads all that it needs before it writes.
// Kernels that are all small become one, in which a single block takes them in turn.

#include <set>
#include <string>
#include <vector>

#include "generator/term.hpp"

namespace cudnnxx::detail::generator {

enum class Purpose {
  run,
  check,  ///< compares each output with what is in its place, and writes none
};

struct Schedule {
  /// An operand, or else an offset in the temporaries.
  struct Place {
    std::optional<std::size_t> slot;
    std::size_t offset = 0;
  };
  struct Step {
    std::string kernel;
    std::int64_t threads = 0;
    /// In place of a kernel.
    SharedExecutable library;
    std::vector<Place> operands;
  };

  /// To follow `instructions`. Each kernel takes `Arguments`.
  std::string source;
  std::vector<Step> steps;
  std::size_t temporary_bytes = 0;
  std::set<std::size_t> slots_read;
  /// The elements of the largest term.
  std::int64_t largest = 0;
  /// How many conditions on the operands a check watches.
  std::size_t conditions = 0;
};

[[nodiscard]] Schedule schedule(const std::vector<Output>& outputs, std::size_t slots, Purpose purpose);

}  // namespace cudnnxx::detail::generator
