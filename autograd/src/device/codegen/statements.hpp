#pragma once

#include <string>
#include <vector>

#include "device/formula.hpp"

namespace autograd::detail::gpu {

/// The numbers that a kernel is given with its arrays, so that one source serves many sizes.
struct Numbers {
  /// The expression that reads `number`.
  std::string operator()(std::int64_t number);
  /// The same from a place of its own, so that the source does not depend on whether it equals another.
  std::string apart(std::int64_t number);
  /// The same as an Index, or a literal where the compiler gains by one.
  std::string index(std::int64_t number);

  bool are_sizes_literal = false;
  std::vector<std::int64_t> values{};
};

/// Writes a formula's nodes as C++, each once and when it is first needed. A value that varies with the column is an
/// array over the thread's packs `h` and their lanes `k`; `i0`, `i1`, ... are the coordinates.
class Statements {
 public:
  /// With a `width` of 0 there is one column, and every value is a number.
  Statements(const Formula& formula, std::int64_t width, Numbers& numbers);

  /// The coordinates of the dimensions [first, end), from the number `index`.
  [[nodiscard]] std::string coordinates(std::string_view index, std::size_t first, std::size_t end) const;
  /// `body` for each of the thread's packs.
  [[nodiscard]] std::string for_each_pack(std::string_view body) const;
  /// The statement that brings a read's pack into the L2 cache.
  [[nodiscard]] std::string prefetch(std::size_t node) const;

  /// Declares node `n`, a read, as an array over the rows `d` that are in flight, and gives the statement that loads
  /// it.
  std::string load_ahead(std::size_t n);
  /// The same for a contraction. Where it is `repeated`, its values are read back from their output.
  std::string supply(std::size_t n, std::string_view repeated);
  /// Gives the fold `n` its value from `state`.
  void conclude(std::size_t n, std::string_view state);
  /// The expression for node `n`, with statements for all that it needs.
  std::string value(std::size_t n);
  /// Adds a statement for each lane.
  void for_each_lane(const std::string& statement) { in_lane_ += statement; }
  /// Writes an output, if `condition` holds and the thread has the pack.
  void store(std::size_t output, std::string_view condition);
  /// Gathers an output's bytes from the thread's rows. Gives the statements for before the first, and for storing them
  /// from the first after the last.
  std::pair<std::string, std::string> store_down(std::size_t output);

  /// The statements so far, which it then forgets.
  std::string take();

 private:
  [[nodiscard]] bool varies_across(Formula::DimSet dims) const { return width_ > 0 && (dims & ~formula_.lines()) != 0; }
  [[nodiscard]] std::string linear(std::int64_t offset, const Shape& strides) const;
  [[nodiscard]] std::string inside(const std::vector<Formula::Window>& windows) const;
  [[nodiscard]] std::string pointer(std::size_t number, const Formula::Array& array, DType type) const;
  [[nodiscard]] std::string offset(const Formula::Array& array, DType type) const;
  /// Where the first element of a read's pack is.
  [[nodiscard]] std::string address(std::size_t node) const;
  /// The outputs that fill whole packs together with this one, in their order there. None if it must go lane by lane.
  [[nodiscard]] std::vector<std::size_t> woven_with(std::size_t output) const;
  /// The type and the expression of a read.
  [[nodiscard]] std::pair<std::string, std::string> load(std::size_t n) const;
  [[nodiscard]] std::string expression(std::size_t n);

  const Formula& formula_;
  std::int64_t width_;
  Numbers& numbers_;
  std::vector<Formula::Traits> traits_;
  std::vector<std::size_t> arrays_;  ///< The number of each node's array, and then of the first output's.
  std::vector<std::string> values_;  ///< Empty for a node that has not been written.
  std::string before_, in_pack_, in_lane_, after_lanes_;
};

/// Such as "Half".
std::string_view code_name(DType dtype);

}  // namespace autograd::detail::gpu
