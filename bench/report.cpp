#include "report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

namespace bench {

namespace {

constexpr std::string_view columns = "{:<48} {:>17} {:>17} {:>8} {:>12} {:>8} {:>10}  {}\n";

std::string cell(const Timing& timing) {
  const bool tiny = timing.ms < 0.03;
  return fmt::format("{:.3f} {} ±{:2.0f}%", tiny ? timing.ms * 1e3 : timing.ms, tiny ? "us" : "ms",
                     timing.spread * 100);
}

std::string rate_of(const Row& row) {
  if (row.tflops) return fmt::format("{:.0f} TFLOP/s", *row.tflops);
  return row.copy_share ? fmt::format("{:.0f}% of copy", *row.copy_share * 100) : "";
}

std::string json_of(const std::string& suite, const Row& row) {
  nlohmann::ordered_json object{
      {"name", row.name}, {"ms", row.ours.ms},         {"baseline_ms", row.baseline.ms},
      {"suite", suite},   {"spread", row.ours.spread}, {"baseline_spread", row.baseline.spread}};
  if (row.tflops) object["tflops"] = *row.tflops;
  if (row.copy_share) object["copy_share"] = *row.copy_share;
  if (row.error) object["error"] = *row.error;
  if (row.workspace) object["workspace"] = *row.workspace;
  if (!row.engine.empty()) object["engine"] = row.engine;
  if (!row.baseline_engine.empty()) object["baseline_engine"] = row.baseline_engine;
  // A name may come from a user's file in any encoding.
  return object.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace

Timing Timing::of(std::vector<double> samples) {
  std::ranges::sort(samples);
  const double median = samples[samples.size() / 2];
  return {median, (samples[samples.size() * 3 / 4] - samples[samples.size() / 4]) / median};
}

void Report::begin(const std::string& suite, const std::string& method) {
  suite_ = suite;
  speedups_.clear();
  note(fmt::format("\n{}: {}", suite, method));
  if (!json_) fmt::print(columns, "name", "cudnnxx", "baseline", "speed-up", "rate", "error", "workspace", "engine");
}

void Report::add(const Row& row) {
  speedups_.push_back(row.baseline.ms / row.ours.ms);
  if (json_) {
    fmt::print("{}\n", json_of(suite_, row));
  } else {
    fmt::print(columns, row.name, cell(row.ours), cell(row.baseline), fmt::format("{:.2f}x", speedups_.back()),
               rate_of(row), row.error ? fmt::format("{:.1e}", *row.error) : "",
               row.workspace ? fmt::format("{:.1f} MiB", static_cast<double>(*row.workspace) / (1 << 20)) : "",
               row.engine);
  }
  std::fflush(stdout);
}

void Report::summarise() const {
  if (speedups_.empty()) return;
  double log_sum = 0;
  for (const double speedup : speedups_) log_sum += std::log(speedup);
  note(fmt::format("{}: speed-up {:.3f}x by geometric mean over {} rows, {:.3f}x at the least", suite_,
                   std::exp(log_sum / static_cast<double>(speedups_.size())), speedups_.size(),
                   std::ranges::min(speedups_)));
}

void Report::note(const std::string& text) const { fmt::print(json_ ? stderr : stdout, "{}\n", text); }

}  // namespace bench
