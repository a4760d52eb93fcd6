#include "device/codegen/formula_source.hpp"

#include <algorithm>

#include "device/codegen/contractions.hpp"
#include "device/codegen/late_part.hpp"
#include "device/codegen/statements.hpp"

namespace autograd::detail::gpu {
namespace {

// A thread past the last column or row repeats its loads, so that none needs a branch, and writes nothing.
constexpr std::string_view kernel_start = R"(
extern "C" __global__ __launch_bounds__({threads}, {least_blocks})
void KERNEL(const Arrays arrays, std::int64_t all_rows, std::int64_t all_columns, unsigned parts, Down* partials{maps}) {{
const Index rows = {rows}, columns = {columns};
{teams}const unsigned sheets = {sheets}, tiles = Count(columns + across * held * width - 1) / (across * held * width);
const Index sheet = blockIdx.x % sheets, tile = {tile}, part = {part}, team = threadIdx.x / across;
const bool leads = threadIdx.x % across == 0 && tile == 0;
Index column[held];
bool has[held];
#pragma unroll
for (int h = 0; h < held; ++h) {{
column[h] = ((tile * held + h) * across + threadIdx.x % across) * width;
has[h] = {fills} || column[h] < columns;
if (!has[h]) column[h] = columns - width;
}}
)";

constexpr std::string_view one_row = R"({{
const bool is_live = {is_live} && (across * down == {threads} || team < down);
const Index row = {row};
{coordinates}{body}}}
)";

// `sweep` is false if its moments are not sound in the precision that it is given. The second one is rare, and is
// written to compile quickly.
constexpr std::string_view kernel_end = R"(
Down totals[held * width / per_result];
const auto sweep = [&]<class Precision>(Precision) {{
constexpr int unrolled = sizeof(Precision) > 4 ? 1 : depth;
{states}Index taken = 0;
{rows}bool is_sound = true;
#pragma unroll
for (int place = 0; place < held * width; ++place) {{
const int h = place / width, k = place % width;
Down own;
{gathered}if (place % per_result == 0) totals[place / per_result] = own; else totals[place / per_result].merge(own);
}}
return is_sound;
}};
{sweeps};
merge_down<across, down, {spare_bytes}>(totals, [&](int place, int at, const Down& all) {{
const Index result = ((tile * held + place * per_result / width) * across + at) * (width / per_result) + place % (width / per_result);
if (result < columns / per_result) {use};
}});
}}
)";

constexpr std::string_view second_kernel = R"(
extern "C" __global__ __launch_bounds__({threads}, 1) void KERNEL(const Arrays arrays, unsigned parts, Down* partials) {{
follow();
merge_parts<{across}, {down}>(partials, parts, {results}, [&](Index result, const Down& all) {{ finish(arrays, result, all); }});
}}
)";

class KernelWriter {
 public:
  KernelWriter(const Formula& formula, const Tiling& tiling, bool are_sizes_literal)
      : formula_(formula),
        tiling_(tiling),
        traits_(formula.traits()),
        contracted_(formula.contracted()),
        numbers_{are_sizes_literal},
        main_(formula, tiling.width, numbers_) {
    for (std::size_t n = 0; n < traits_.size(); ++n) {
      if (formula.nodes[n].kind == Formula::Node::Kind::fold) (traits_[n].is_late ? down_ : along_).push_back(n);
    }
  }

  std::string text() {
    std::string text = state_type("Down", down_);
    if (tiling_.folds_down && !tiling_.leaves_parts()) text += finish();
    const std::string hoisted = tiling_.persists ? hoist() : "";
    const std::string rows = all_turns(text);
    const bool is_flat = formula_.row_rank == 0 && !tiling_.folds_along;
    const bool is_literal = numbers_.are_sizes_literal && !is_flat;
    const std::int64_t tile_columns = tiling_.across * tiling_.held * tiling_.width;
    // A product's blocks may be several waves, each of which is to read few columns of the right operand.
    const auto [tile, part] = is_flat        ? std::pair{"blockIdx.x", "0"}
                              : is_product() ? std::pair{"blockIdx.x / parts", "blockIdx.x % parts"}
                                             : std::pair{"blockIdx.x % tiles", "blockIdx.x / (tiles * sheets)"};
    text +=
        fmt::format(kernel_start, fmt::arg("threads", tiling_.block()), fmt::arg("least_blocks", tiling_.least_blocks),
                    fmt::arg("maps", is_product() ? ", const __grid_constant__ TensorMaps maps" : ""),
                    fmt::arg("rows", formula_.row_rank == 0 ? "1" : "all_rows"),
                    fmt::arg("columns", is_literal ? std::to_string(tiling_.columns) : "all_columns"),
                    fmt::arg("teams", teams()), fmt::arg("sheets", tiling_.sheets), fmt::arg("tile", tile),
                    fmt::arg("part", part), fmt::arg("fills", is_literal && tiling_.columns % tile_columns == 0));
    text += main_.coordinates("sheet", formula_.row_rank, formula_.line_rank());
    // The L2 cache is coherent, so a block may ask for its rows while the kernel before it still runs.
    if (!tiling_.persists && tiling_.folds_along)
      text += fmt::format("if (blockIdx.x < 2048) {{\n{}}}\n", prefetches("part * down"));
    text += "follow();\n";
    if (formula_.unless_equal)
      text += fmt::format("if (*(float*)arrays.at[{}] == *(float*)arrays.at[{}]) return;\n", array_count(),
                          array_count() + 1);
    text += start_supplier() + hoisted;
    text += tiling_.folds_down ? sweep_and_merge(rows) : rows + "}\n";
    return declarations() + text;
  }

  /// For a formula of `late_part`.
  std::string conclusion() {
    const std::string text = state_type("Down", down_) + finish();
    const std::string kernel =
        fmt::format(second_kernel, fmt::arg("threads", Tiling::usual_block), fmt::arg("across", tiling_.concluded()),
                    fmt::arg("down", Tiling::usual_block / tiling_.concluded()),
                    fmt::arg("results", numbers_.index(tiling_.results())));
    return arguments() + text + kernel;
  }

  [[nodiscard]] const std::vector<std::int64_t>& numbers() const { return numbers_.values; }
  [[nodiscard]] std::int64_t partial_bytes() const { return std::ssize(down_) * 4 * 8; }

 private:
  [[nodiscard]] bool is_product() const { return tiling_.multipliers > 0; }
  [[nodiscard]] std::size_t array_count() const {
    return std::ranges::count(formula_.nodes, Formula::Node::Kind::read, &Formula::Node::kind) +
           formula_.outputs.size();
  }

  std::string start_supplier() {
    if (contracted_ == nullptr) return "";
    const std::string more =
        is_product()
            ? fmt::format(", maps, {}, columns", numbers_.index(contracted_->contraction->operands[0].layout.shape[1]))
            : "";
    return fmt::format("Supplier supplier(tile, part, parts, rows);\nif (!supplier.start(arrays.at + {}{})) return;\n",
                       array_count(), more);
  }

  [[nodiscard]] std::string arguments() const {
    std::size_t arrays = array_count() + (formula_.unless_equal ? 2 : 0);
    // A filter's gradient numbers its rows and its columns, but not its points.
    std::int64_t reach = contracted_ == nullptr ? formula_.volume(formula_.all()) : 0;
    if (contracted_ != nullptr) {
      for (const auto& operand : contracted_->contraction->operands)
        reach = std::max(reach, operand.layout.numel()), ++arrays;
    }
    formula_.for_each_array([&](const Formula::Array& array, DType /*type*/) {
      std::int64_t extent = array.is_bits ? array.place.offset : 0;
      for (std::size_t d = 0; d < formula_.sizes.size(); ++d)
        extent += formula_.sizes[d] * std::abs(array.place.strides[d]);
      reach = std::max(reach, extent);
    });
    return fmt::format(
        "using Index = {0};\nusing Count = unsigned {0};\nconstexpr int per_result = {1};\n"
        "struct Arrays {{ void* at[{2}]; std::int64_t numbers[{3}]; }};\n",
        reach < 1 << 30 ? "int" : "long long", tiling_.per_result, arrays, numbers_.values.size() + 1);
  }

  [[nodiscard]] std::string declarations() const {
    return fmt::format("{}constexpr int width = {}, held = {}, depth = {}, unrolled = depth;\n{}", arguments(),
                       tiling_.width, tiling_.held, tiling_.depth,
                       contracted_ != nullptr ? declare_supplier(tiling_, *contracted_->contraction) : "");
  }

  /// Threads that share nothing need not know their team's size beforehand, and then one kernel serves any channels.
  std::string teams() {
    if (!tiling_.persists || tiling_.folds_down || contracted_ != nullptr)
      return fmt::format("constexpr int across = {}, down = {};\n", tiling_.across, tiling_.down);
    const std::string across = numbers_.apart(tiling_.across);
    return fmt::format("const int across = {}, down = {};\n", across, numbers_.apart(tiling_.down));
  }

  [[nodiscard]] std::string state_of(std::size_t n) const {
    using enum Formula::Fold;
    const Formula::Node& node = formula_.nodes[n];
    if (node.needs_moments()) return "Moments";
    return fmt::format("{}<{}>",
                       node.fold == sum   ? "Total"
                       : node.fold == max ? "Greatest"
                                          : "Squares",
                       code_name(node.compute));
  }

  /// The states of folds that are merged together.
  [[nodiscard]] std::string state_type(const std::string& name, const std::vector<std::size_t>& folds) const {
    std::string members;
    std::string merges;
    for (const std::size_t n : folds) {
      if (formula_.keeper_of(n) != n) continue;
      members += fmt::format("{} f{};\n", state_of(n), n);
      merges += fmt::format("f{0}.merge(other.f{0});\n", n);
    }
    return fmt::format("struct {0} {{\n{1}__forceinline__ void merge(const {0}& other) {{\n{2}}}\n}};\n", name, members,
                       merges);
  }

  [[nodiscard]] bool is_late(const Formula::Output& output) const {
    const Formula::DimSet dims = output.array.place.dims();
    return tiling_.folds_down && (dims & formula_.rows()) == 0;
  }

  std::string finish() {
    Statements late{formula_, 0, numbers_};
    for (const std::size_t n : down_) late.conclude(n, fmt::format("all.f{}", formula_.keeper_of(n)));
    // Every load comes before the first store, which may be to the same place.
    for (const Formula::Output& output : formula_.outputs) {
      if (is_late(output)) late.value(output.node);
    }
    for (std::size_t k = 0; k < formula_.outputs.size(); ++k) {
      if (is_late(formula_.outputs[k])) late.store(k, "true");
    }
    return fmt::format("__forceinline__ void finish(const Arrays& arrays, Index result, const Down& all) {{\n{}{}}}\n",
                       late.coordinates("result * per_result", formula_.row_rank, formula_.sizes.size()), late.take());
  }

  /// What the rows need and is the same in all of them.
  std::string hoist() {
    std::vector<bool> is_needed(traits_.size());
    for (const Formula::Output& output : formula_.outputs)
      is_needed[output.node] = is_needed[output.node] || !is_late(output);
    for (std::size_t n = traits_.size(); n-- > 0;) {
      const Formula::Node& node = formula_.nodes[n];
      if (!is_needed[n] && node.kind != Formula::Node::Kind::fold) continue;
      for (const std::size_t operand : node.operands) is_needed[operand] = true;
    }
    for (std::size_t n = 0; n < traits_.size(); ++n) {
      if (is_needed[n] && (traits_[n].dims & formula_.rows()) == 0 && !traits_[n].is_late) main_.value(n);
    }
    return main_.take();
  }

  static std::string in_each_row(const std::string& body) {
    return body.empty() ? "" : fmt::format("#pragma unroll unrolled\nfor (int d = 0; d < depth; ++d) {{\n{}}}\n", body);
  }

  /// Sums go backwards and maps forwards, so that each begins with what the kernel before it left in the L2 cache.
  [[nodiscard]] std::string at_row(const std::string& body, std::string_view first = "first") const {
    if (body.empty()) return "";
    const bool goes_back = tiling_.folds_down && !tiling_.folds_along && !tiling_.transposes;
    const std::string index =
        fmt::format("{} + {}", first, tiling_.transposes ? "team * depth + d" : "d * down + team");
    const std::string row = fmt::format("{1}({0} < rows ? {0} : rows - 1)", index, goes_back ? "rows - 1 - " : "");
    const auto supplied = [&](std::string_view what) { return fmt::format("supplier.{}({}, team, d)", what, first); };
    return fmt::format(one_row, fmt::arg("threads", tiling_.threads()),
                       fmt::arg("is_live", contracted_ != nullptr ? supplied("is_live") : index + " < rows"),
                       fmt::arg("row", contracted_ != nullptr ? supplied("row") : row),
                       fmt::arg("coordinates", main_.coordinates("row", 0, formula_.row_rank)), fmt::arg("body", body));
  }

  [[nodiscard]] bool is_streamed(std::size_t n) const {
    return formula_.nodes[n].kind == Formula::Node::Kind::read && tiling_.streams(formula_, traits_[n].dims);
  }

  /// Many requests for one line would wait for each other, so only the first team asks for what all rows share.
  [[nodiscard]] std::string prefetches(std::string_view first) const {
    std::string text;
    for (std::size_t n = 0; n < traits_.size(); ++n) {
      if (formula_.nodes[n].kind != Formula::Node::Kind::read || (traits_[n].dims & ~formula_.lines()) == 0) continue;
      if (is_streamed(n)) {
        text += main_.prefetch(n);
      } else if (!tiling_.persists) {
        text += "if (row == 0) " + main_.prefetch(n);
      }
    }
    return text.empty() ? "" : in_each_row(at_row(main_.for_each_pack(text), first));
  }

  /// A thread starts all of its loads before it waits for one. Types that it needs are added to `types`.
  std::string all_turns(std::string& types) {
    const bool has_moments = std::ranges::any_of(formula_.nodes, &Formula::Node::needs_moments);
    const std::string is_repeated = has_moments ? "sizeof(Precision) > 4" : "";
    std::string loads;
    std::string supplied;
    std::string repeated;
    for (std::size_t n = 0; n < traits_.size(); ++n) {
      if (is_streamed(n)) loads += main_.load_ahead(n);
      if (!formula_.nodes[n].contraction) continue;
      repeated = main_.supply(n, is_repeated);
      supplied = fmt::format("if constexpr (!({})) supplier.fill(v{}, first, team, column[0]);\n",
                             has_moments ? is_repeated : "false", n);
    }
    const std::string arrays = main_.take();
    std::string work = repeated;
    const int phases = std::ranges::max(traits_, {}, &Formula::Traits::phase).phase;
    for (int phase = 0; phase <= phases; ++phase) work += one_phase(phase, types);
    if (tiling_.folds_down) work += "taken += is_live;\n";
    if (!tiling_.persists)
      return "const Index first = part * down;\n" + arrays + in_each_row(at_row(loads)) + in_each_row(at_row(work));

    const std::string begin = contracted_ != nullptr ? "supplier.begin()" : "Index(part * (down * depth))";
    const std::string next = contracted_ != nullptr ? "supplier.next(first)" : "first + Index(parts) * (down * depth)";
    const std::string loop =
        fmt::format("for (Index first = {}; {}; first = {}) {{\n{}", begin,
                    contracted_ != nullptr ? "supplier.has(first)" : "first < rows", next, before_rows_);
    const std::string end = "const int d = 0;\n" + at_row(after_rows_) + "}\n";
    const std::string load_all = in_each_row(at_row(loads));
    // A convolution needs the registers, so the other operands wait in the L2 cache until it is done.
    if (tiling_.strip > 0)
      return loop + arrays + prefetches("first") + supplied + load_all + in_each_row(at_row(work)) + end;
    // Too few such teams fit on a GPU to keep its memory busy while they compute, so each asks for its next row early.
    if (tiling_.folds_along) return loop + arrays + load_all + prefetches(next) + in_each_row(at_row(work)) + end;
    // As soon as a row is done, its registers wait for the next turn's.
    return arrays + in_each_row(at_row(loads, begin)) + loop +
           (is_product() ? prefetches("first + supplier.lead()") : "") + supplied +
           in_each_row(at_row(work) + at_row(loads, next)) + end;
  }

  std::string one_phase(int phase, std::string& types) {
    const auto operand_of = [&](std::size_t n) {
      const Formula::Node& node = formula_.nodes[n];
      return fmt::format("convert<{}>({})", code_name(node.compute), main_.value(node.operands[0]));
    };
    for (std::size_t k = 0; k < formula_.outputs.size(); ++k) {
      const Formula::Output& output = formula_.outputs[k];
      if (is_late(output) || traits_[output.node].phase != phase) continue;
      if (tiling_.transposes && tiling_.can_store_down(formula_, output)) {
        const auto [before, after] = main_.store_down(k);
        before_rows_ += before;
        after_rows_ += after;
      } else {
        main_.store(k, "is_live");
      }
    }
    for (const std::size_t n : down_) {
      if (traits_[n].phase != phase || formula_.keeper_of(n) != n) continue;
      main_.for_each_lane(fmt::format("if (is_live) s{}[h][k].add({}{});\n", n, operand_of(n),
                                      formula_.nodes[n].needs_moments() ? ", d == 0 && taken == 0" : ""));
    }
    std::vector<std::size_t> folds = along_;
    std::erase_if(folds, [&](std::size_t n) { return traits_[n].phase != phase + 1; });
    if (folds.empty()) return main_.take();

    types += state_type(fmt::format("Along{}", phase), folds);
    for (const std::size_t n : folds)
      main_.for_each_lane(fmt::format("if (has[h]) a{}.f{}.add({});\n", phase, n, operand_of(n)));
    const std::string text = fmt::format("Along{0} a{0};\n{1}merge_across<across, down>(a{0});\n", phase, main_.take());
    for (const std::size_t n : folds) main_.conclude(n, fmt::format("a{}.f{}", phase, n));
    return text;
  }

  std::string sweep_and_merge(const std::string& rows) {
    std::string states;
    std::string gathered;
    bool has_moments = false;
    for (const std::size_t n : down_) {
      if (formula_.keeper_of(n) != n) continue;
      const bool is_moments = formula_.nodes[n].needs_moments();
      states += fmt::format("{} s{}[held][width];\n", is_moments ? "Offsets<Precision>" : state_of(n), n);
      gathered += fmt::format("own.f{0} = s{0}[h][k]{1};\n", n, is_moments ? ".moments(taken)" : "");
      if (is_moments) gathered += fmt::format("is_sound &= s{}[h][k].is_sound(taken);\n", n);
      has_moments |= is_moments;
    }
    return fmt::format(kernel_end, fmt::arg("states", states), fmt::arg("rows", rows), fmt::arg("gathered", gathered),
                       fmt::arg("spare_bytes", tiling_.spare_bytes),
                       fmt::arg("sweeps", has_moments ? "if (!sweep(0.0F)) sweep(0.0)" : "sweep(0.0F)"),
                       fmt::arg("use", tiling_.leaves_parts()
                                           ? "partials[(part * sheets + sheet) * (columns / per_result) + result] = all"
                                           : "finish(arrays, sheet * columns + result, all)"));
  }

  const Formula& formula_;
  const Tiling& tiling_;
  std::vector<Formula::Traits> traits_;
  const Formula::Node* contracted_;
  std::vector<std::size_t> along_;
  std::vector<std::size_t> down_;
  Numbers numbers_;
  Statements main_;
  std::string before_rows_, after_rows_;  ///< Of each turn.
};

/// Gives `body` its headers, and names that no other kernel has.
FormulaSource::Kernel kernel_of(const Formula& formula, const std::string& body, const KernelWriter& writer) {
  const auto is_fine_gate = [](const Formula::Node& node) {
    return node.kind == Formula::Node::Kind::map && kernels::info(node.function).family == kernels::Family::gate &&
           !is_half(node.type);
  };
  const Formula::Node* const node = formula.contracted();
  const std::string name = fmt::format("formula_{:x}", std::hash<std::string>{}(body));
  return {fmt::format("{0}#include <prelude>\n{1}#define KERNEL {2}\nnamespace in_{2} {{\nusing namespace "
                      "kernels;\n{3}}}\n#undef KERNEL\n",
                      std::ranges::none_of(formula.nodes, is_fine_gate) ? "#define KERNELS_ROUGH_GATES\n" : "",
                      node == nullptr                           ? ""
                      : node->contraction->problem.index() == 0 ? "#include <product>\n"
                                                                : "#include <depthwise>\n",
                      name, body),
          name, writer.numbers()};
}

}  // namespace

FormulaSource source_for(Formula formula) {
  const Tiling tiling{formula};
  KernelWriter writer{formula, tiling, tiling.folds_along || tiling.strip > 0};
  FormulaSource source{kernel_of(formula, writer.text(), writer), {}, tiling, writer.partial_bytes()};
  if (!tiling.leaves_parts()) return source;
  const Formula late = late_part(formula, source.concluding_arrays);
  KernelWriter second{late, tiling, false};
  source.conclusion = kernel_of(late, second.conclusion(), second);
  return source;
}

}  // namespace autograd::detail::gpu
