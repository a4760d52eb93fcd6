#include "compile/report.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

namespace autograd {
namespace detail {
namespace {

/// Numbers buffers in the order in which they appear.
class Names {
 public:
  explicit Names(const Trace& trace) : trace_(trace) {}

  std::string line(const Trace::Step& step) {
    constexpr std::array<std::string_view, lane_count> lanes{"", " on the side lane", " on the communication lane"};
    const std::string inputs = list(step.inputs);
    return fmt::format("{} = {}({}){}", list(step.outputs), step.op->name(), inputs,
                       lanes[static_cast<std::size_t>(step.lane)]);
  }

 private:
  std::string list(const std::vector<Trace::Value>& values) {
    std::vector<std::string> names;
    for (const Trace::Value& value : values) {
      const Trace::Buffer& buffer = trace_.buffers[value.buffer];
      const std::size_t number = numbers_.try_emplace(value.buffer, numbers_.size()).first->second;
      names.push_back(fmt::format("{}{} {}[{}]", buffer.storage ? '@' : '%', number, value.layout.dtype,
                                  fmt::join(value.layout.shape, ",")));
    }
    // An optimizer's step has hundreds.
    constexpr std::size_t most = 10;
    if (names.size() > most) {
      names[most - 1] = fmt::format("and {} more", names.size() - most + 1);
      names.resize(most);
    }
    return fmt::format("{}", fmt::join(names, ", "));
  }

  const Trace& trace_;
  std::map<std::size_t, std::size_t> numbers_;
};

}  // namespace

std::string describe(const Program& program) {
  const Trace& trace = program.trace();
  Names names{trace};
  std::string text = fmt::format("{} steps on {}, with an arena of {:.1f} MiB\n", trace.steps.size(), trace.device,
                                 static_cast<double>(program.arena_bytes()) / (1 << 20));
  for (const Trace::Step& step : trace.prologue) {
    const bool takes_argument = !step.inputs.empty() && trace.buffers[step.inputs[0].buffer].is_argument;
    text += fmt::format("{} {}\n", names.line(step), takes_argument ? "on the way in" : "when changed");
  }
  for (const Trace::Step& step : trace.steps) text += names.line(step) + '\n';
  return text;
}

Profile make_profile(const Trace& trace, const std::vector<double>& milliseconds) {
  Names names{trace};
  for (const Trace::Step& step : trace.prologue) names.line(step);
  Profile profile;
  for (std::size_t s = 0; s < trace.steps.size(); ++s) {
    Profile::Step& added = profile.steps.emplace_back(
        Profile::Step{std::string{trace.steps[s].op->name()}, names.line(trace.steps[s]), milliseconds[s]});
    for (const auto* values : {&trace.steps[s].inputs, &trace.steps[s].outputs}) {
      std::map<std::size_t, std::int64_t> touched;
      for (const Trace::Value& value : *values) touched[value.buffer] += value.bytes();
      for (const auto& [buffer, bytes] : touched) added.bytes += std::min(bytes, trace.buffers[buffer].bytes);
    }
  }
  return profile;
}

}  // namespace detail

std::string Profile::table() const {
  struct Row {
    std::string_view op;
    int calls = 0;
    double ms = 0;
    double bytes = 0;
  };
  std::vector<Row> rows;
  Row total{"total"};
  for (const Step& step : steps) {
    const auto found = std::ranges::find(rows, step.op, &Row::op);
    for (Row* row : {found != rows.end() ? &*found : &rows.emplace_back(Row{step.op}), &total}) {
      ++row->calls;
      row->ms += step.ms;
      row->bytes += static_cast<double>(step.bytes);
    }
  }
  std::stable_sort(rows.begin(), rows.end(), [](const Row& a, const Row& b) { return a.ms > b.ms; });
  rows.push_back(total);

  std::string text = fmt::format("{:>9} {:>6} {:>6} {:>7}  op\n", "ms", "share", "calls", "GB/s");
  const auto ratio = [](double a, double b) { return b > 0 ? a / b : 0; };
  for (const Row& row : rows) {
    text += fmt::format("{:9.3f} {:5.1f}% {:6} {:7.0f}  {}\n", row.ms, 100 * ratio(row.ms, total.ms), row.calls,
                        ratio(row.bytes, row.ms) / 1e6, row.op);
  }
  return text;
}

}  // namespace autograd
