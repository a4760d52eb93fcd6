#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace bench {

/// The median of some timings, and their interquartile range as a share of it.
struct Timing {
  double ms = 0;
  double spread = 0;

  [[nodiscard]] static Timing of(std::vector<double> samples);
};

/// One measurement beside its baseline.
struct Row {
  std::string name;
  Timing ours;
  Timing baseline;
  std::optional<double> tflops;
  /// The bytes that the operation must move, over its time, as a share of what a device-to-device copy moves.
  std::optional<double> copy_share;
  /// The relative difference from the baseline's result, or from a float64 one.
  std::optional<double> error;
  std::optional<std::size_t> workspace;
  std::string engine;
  std::string baseline_engine;
};

/// Prints rows as they come: an aligned table, or one JSON object a line.
class Report {
 public:
  explicit Report(bool json) : json_{json} {}

  void begin(const std::string& suite, const std::string& method);
  void add(const Row& row);
  /// The geometric mean and the least of the speed-ups since `begin`.
  void summarise() const;
  /// A remark. Beside JSON it goes to standard error.
  void note(const std::string& text) const;

 private:
  bool json_;
  std::string suite_;
  std::vector<double> speedups_;
};

}  // namespace bench
