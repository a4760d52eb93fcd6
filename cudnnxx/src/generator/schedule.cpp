#include "generator/schedule.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <map>
#include <ranges>

#include "base/layouts.hpp"
#include "generator/code.hpp"
#include "generator/prelude.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail::generator {

namespace {

using Texts = std::vector<std::string>;

/// How many places of the code one formula may be copied to.
constexpr double max_copies = 16;
/// How many elements with no loop a thread computes in turn, sooner than have another kernel launched.
constexpr std::int64_t max_block_turns = 16;

/// What the schedule decides about one term.
struct Role {
  std::size_t id = 0;
  /// How often each element would be computed, and in how many places of the code.
  double evaluations = 0;
  double copies = 0;
  bool is_stored = false;
  std::size_t offset = 0;
  /// The first round of kernels that can read it.
  int ready = 0;
  /// Whether reading it runs a loop.
  bool loops = false;
  /// In a check, whether it comes with a radius.
  bool is_ball = false;
  bool depends_on_operands = false;
};

Texts numbered(std::string_view prefix, std::size_t count) {
  Texts names;
  for (std::size_t i = 0; i < count; ++i) names.push_back(fmt::format("{}{}", prefix, i));
  return names;
}

std::string_view in_register(cudnnDataType_t type) { return name_of(is_integer(type) ? type : compute_type(type)); }

/// Declares the names as the digits of `n`, the last one fastest.
std::string digits(const Texts& names, const Extents& bases) {
  std::string code;
  for (std::size_t i = names.size(); i-- > 0;) {
    code += i == 0 ? fmt::format("Index {} = n;\n", names[i])
                   : fmt::format("Index {0} = n % {1}; n /= {1};\n", names[i], bases[i]);
  }
  return code;
}

class Scheduler {
 public:
  Scheduler(const std::vector<Output>& outputs, std::size_t slots, Purpose purpose)
      : slots_{slots}, checks_{purpose == Purpose::check} {
    std::int64_t reach = 0;
    for (const auto& [value, place] : outputs) {
      visit(value);
      ++roles_[value].evaluations, ++roles_[value].copies;
      reach = std::max(reach, span_of(*place));
    }
    for (const Term& term : order_ | std::views::reverse) choose_storage(term);

    std::map<std::pair<int, Extents>, std::vector<Output>> rounds;
    for (const Term& term : order_) {
      define(term);
      if (roles_[term].is_stored) rounds[{roles_[term].ready, term->dims}].push_back({term});
      reach = std::max({reach, span_of(*term), volume(term->dims), volume(term->loops)});
    }
    for (const Output& output : outputs) {
      const bool is_written = output.value->library && output.value->slot == output.place->slot;
      if (!is_written) rounds[{std::numeric_limits<int>::max(), output.place->dims}].push_back(output);
    }
    for (auto& [round, results] : rounds) add_steps(std::move(results));
    add_entries();
    result_.source = fmt::format("using Index = {};\nconstexpr int cell_count = {}, max_conditions = {};{}{}{}",
                                 reach < 1 << 30 ? "int" : "long long", checks_ ? 2 * slots : slots, max_conditions,
                                 prelude, checks_ ? check_prelude : "", result_.source);
  }

  Schedule take() { return std::move(result_); }

 private:
  static std::int64_t span_of(const Definition& term) {
    std::int64_t span = 1;
    for (std::size_t axis = 0; axis < term.dims.size(); ++axis) span += (term.dims[axis] - 1) * term.strides[axis];
    return span;
  }

  void visit(const Term& term) {
    if (roles_.contains(term)) return;
    for (const Read& read : term->reads) visit(read.term);
    roles_[term].id = order_.size();
    order_.push_back(term);
    result_.largest = std::max(result_.largest, volume(term->dims));
  }

  /// After all that read it.
  void choose_storage(const Term& term) {
    Role& role = roles_[term];
    role.is_stored = term->is_stored || (term->fold != Fold::none && role.evaluations > 1) ||
                     (!term->reads.empty() && role.copies > max_copies);
    if (role.is_stored) role.evaluations = role.copies = 1;
    const std::int64_t wholes = volume(term->dims) / (term->is_partial ? term->dims.back() : 1);
    const double turns = static_cast<double>(wholes) * static_cast<double>(volume(term->loops));
    for (const Read& read : term->reads) {
      roles_[read.term].evaluations += role.evaluations * turns / static_cast<double>(volume(read.term->dims));
      roles_[read.term].copies += role.copies;
    }
  }

  /// After all that it reads. Adds the function that computes one element.
  void define(const Term& term) {
    Role& role = roles_[term];
    role.is_ball = checks_ && (!term->tolerance.is_exact() || (term->fold == Fold::sum && !is_integer(term->type)));
    role.loops = term->fold != Fold::none;
    role.depends_on_operands = term->slot.has_value();
    for (const Read& read : term->reads) {
      const Role& source = roles_[read.term];
      role.ready = std::max(role.ready, source.ready + (role.is_stored ? 1 : 0));
      role.is_ball |= source.is_ball;
      role.depends_on_operands |= source.depends_on_operands;
      role.loops |= source.loops && !source.is_stored;
    }
    if (role.is_stored && !term->slot) {
      const std::size_t element = role.is_ball ? 2 * std::max(size_of(term->type), sizeof(float)) : size_of(term->type);
      role.offset = result_.temporary_bytes;
      result_.temporary_bytes += Sequence::footprint(span_of(*term) * element);
    }
    if (term->formula.empty()) {
      if (term->slot) result_.slots_read.insert(*term->slot);
      return;
    }
    result_.source += fmt::format("inline auto t{}(const Arguments& m{}) {{\n{}}}\n", role.id,
                                  fmt::join(numbered(", Index i", term->dims.size()), ""), body(term));
  }

  std::string body(const Term& term) {
    const std::string_view type = in_register(term->type);
    std::string code, names, parameters;
    bool takes_ball = false;
    for (char name = 'a'; const auto& [source, given] : term->reads) {
      Texts at = numbered("i", source->dims.size());
      for (std::size_t axis = 0; axis < at.size(); ++axis) {
        if (axis >= given.size() || given[axis].empty()) {
          if (source->dims[axis] == 1) at[axis] = "0";
        } else if (given[axis].find(' ') == std::string::npos) {
          at[axis] = given[axis];
        } else {
          at[axis] = fmt::format("{}{}", name, axis);
          code += fmt::format("const Index {0} = {1};\nif ({0} < 0 || {0} >= {2}) continue;\n", at[axis], given[axis],
                              source->dims[axis]);
        }
      }
      code += fmt::format("const auto {} = {};\n", name, value(source, at));
      names += fmt::format(", {}", name);
      parameters += fmt::format("{}{} {}", name == 'a' ? "" : ", ", in_register(source->type), name);
      takes_ball |= roles_[source].is_ball;
      ++name;
    }
    std::string result = fmt::format("({})({})", type, term->formula);
    if (takes_ball || (checks_ && !term->tolerance.is_exact())) {
      result = term->formula == "a" && term->reads[0].term->type == term->type && term->tolerance.is_exact()
                   ? "a"
                   : fmt::format("bound<{}>([=]({}) {{ return {}; }}, {}, {}, {}{})", type, parameters, result,
                                 literal(term->tolerance.relative), literal(term->tolerance.absolute),
                                 term->tolerance.needs_finite, names);
    }
    // What reads one value is a negation, or a test for NaN that may have no way to be true.
    if (checks_ && term->type == CUDNN_DATA_BOOLEAN && term->reads.size() == 2 && roles_[term].depends_on_operands)
      result = fmt::format("watch(m, {}, {})", result_.conditions++, result);
    return term->fold == Fold::none ? fmt::format("{}return {};\n", code, result)
                                    : fold(term, fmt::format("{}fold.add({});\n", code, result));
  }

  std::string fold(const Term& term, const std::string& turn) {
    const std::string_view type = in_register(term->type);
    const Texts counters = numbered("r", term->loops.size());
    std::string code = term->fold == Fold::sum
                           ? fmt::format("Sum<{}> fold;\n", type)
                           : fmt::format("Extreme<{}, {}> fold;\n", type, term->fold == Fold::max ? 1 : -1);
    if (term->is_partial) {
      code += fmt::format("for (Index turn = i{}; turn < {}; turn += {}) {{\nIndex n = turn;\n{}",
                          term->dims.size() - 1, volume(term->loops), term->dims.back(), digits(counters, term->loops));
    } else {
      for (std::size_t i = 0; i < counters.size(); ++i) {
        code += fmt::format("for (Index {0} = 0; {0} < {1}; ++{0})\n", counters[i], term->loops[i]);
      }
      code += "{\n";
    }
    if (!roles_[term].is_ball) return code + turn + "}\nreturn fold.total;\n";
    // Rounding errors grow with the length of a sum, until an engine splits it.
    const double length = std::min(static_cast<double>(volume(term->loops)) / 2048, 64.0);
    // Hopper's tensor cores keep about 13 bits while they add products of FP8.
    const bool is_coarse = term->reads.size() == 2 && is_float8(term->reads[0].term->type);
    return fmt::format(
        "{}{}}}\nreturn fold.ball({});\n", code, turn,
        is_integer(term->type) ? "0" : "m.slack + " + literal(0x1p-15 * length + (is_coarse ? 0x1p-9 : 0)));
  }

  /// The element in memory, in this cell if it is an operand's.
  std::string element(const Term& term, const Texts& at, std::optional<std::size_t> cell) {
    Texts offset{"0"};
    for (std::size_t axis = 0; axis < at.size(); ++axis) {
      if (term->dims[axis] > 1) offset.push_back(fmt::format("({}) * {}", at[axis], term->strides[axis]));
    }
    const bool is_ball = !cell && roles_[term].is_ball;
    return fmt::format(
        "array<{}, {}>({})[{}]",
        is_ball ? fmt::format("Ball<{}>", in_register(term->type)) : std::string{name_of(term->type)}, term->alignment,
        cell ? fmt::format("m.cells[{}].pointer", *cell) : fmt::format("m.temporaries + {}", roles_[term].offset),
        fmt::join(offset, " + "));
  }

  std::string computed(const Term& term, Texts at) {
    at.insert(at.begin(), "m");
    return fmt::format("t{}({})", roles_[term].id, fmt::join(at, ", "));
  }

  std::string value(const Term& term, const Texts& at) {
    if (term->slot && term->dims.empty()) return fmt::format("m.cells[{}].number", *term->slot);
    return term->slot || roles_[term].is_stored ? fmt::format("get({})", element(term, at, term->slot))
                                                : computed(term, at);
  }

  /// For results of one shape. Those with no place are temporaries.
  void add_steps(std::vector<Output> results) {
    const auto place_of = [&](const Term& term) { return Schedule::Place{term->slot, roles_[term].offset}; };
    std::erase_if(results, [&](const Output& result) {
      if (result.place || !result.value->library) return false;
      Schedule::Step& step = result_.steps.emplace_back(Schedule::Step{.library = result.value->library});
      for (const Read& read : result.value->reads) step.operands.push_back(place_of(read.term));
      step.operands.push_back(place_of(result.value));
      fits_block_ = false;
      return true;
    });
    if (!results.empty()) add_kernel(results);
  }

  void add_kernel(const std::vector<Output>& results) {
    const Definition& model = *(results[0].place ? results[0].place : results[0].value);
    Texts names;
    Extents bases;
    std::string code;
    std::size_t inner = 0;
    for (const int axis : axes_by_stride(model.strides)) {
      if (model.dims[axis] == 1) {
        code += fmt::format("const Index i{} = 0;\n", axis);
      } else {
        names.push_back(fmt::format("i{}", inner = axis));
        bases.push_back(model.dims[axis]);
      }
    }
    // A thread that takes a few neighbours moves them with one instruction.
    constexpr std::int64_t neighbours = 4;
    const bool loops = std::ranges::any_of(results, [&](const Output& result) { return roles_[result.value].loops; });
    const bool is_wide = !checks_ && !loops && volume(bases) >= 4096 && bases.back() % neighbours == 0;
    if (is_wide) bases.back() /= neighbours;
    code += digits(names, bases) + (is_wide ? fmt::format("i{} *= {};\n", inner, neighbours) : "");

    std::string writes;
    for (int number = 0; const auto& [term, place] : results) {
      for (int neighbour = 0; neighbour < (is_wide ? neighbours : 1); ++neighbour, ++number) {
        Texts at = numbered("i", model.dims.size());
        if (neighbour > 0) at[inner] += fmt::format(" + {}", neighbour);
        code += fmt::format("const auto v{} = {};\n", number, place ? value(term, at) : computed(term, at));
        if (place && checks_) {
          writes +=
              fmt::format("judge(m, {}, {}, v{});\n", *place->slot, element(place, at, slots_ + *place->slot), number);
        } else {
          writes +=
              fmt::format("put({}, v{});\n", place ? element(place, at, place->slot) : element(term, at, {}), number);
        }
      }
    }
    const std::string name = fmt::format("cudnnxx_step{}", result_.steps.size());
    result_.source += fmt::format("inline void {}_at(const Arguments& m, Index n) {{\n{}{}}}\n", name, code, writes);
    result_.steps.push_back({name, volume(bases)});
    fits_block_ &= volume(bases) <= block_size * (loops ? 1 : max_block_turns);
  }

  /// Gives each step its kernel, or all of them one.
  void add_entries() {
    const auto add = [&](const std::string& name, const auto& threads, const std::string& code) {
      result_.source +=
          fmt::format("extern \"C\" __global__ void {}(const Arguments m) {{\nif (thread() >= {}) return;\n{}}}\n",
                      name, threads, code);
    };
    std::vector<Schedule::Step>& steps = result_.steps;
    if (checks_ || !fits_block_ || steps.size() < 2) {
      for (const Schedule::Step& step : steps) {
        if (!step.library) add(step.kernel, step.threads, step.kernel + "_at(m, thread());\n");
      }
      return;
    }
    std::string code;
    for (const Schedule::Step& step : steps) {
      code += fmt::format("for (Index n = thread(); n < {}; n += block_size()) {}_at(m, n);\nwait_for_block();\n",
                          step.threads, step.kernel);
    }
    add(steps[0].kernel, "block_size()", code);
    steps = {{steps[0].kernel, block_size}};
  }

  std::size_t slots_;
  bool checks_;
  bool fits_block_ = true;
  /// Each after those that it reads.
  std::vector<Term> order_;
  std::map<Term, Role> roles_;
  Schedule result_;
};

}  // namespace

Schedule schedule(const std::vector<Output>& outputs, std::size_t slots, Purpose purpose) {
  return Scheduler{outputs, slots, purpose}.take();
}

}  // namespace cudnnxx::detail::generator
