#include "device/codegen/statements.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/types.hpp"
#include "device/codegen/tiling.hpp"

namespace autograd::detail::gpu {
namespace {

using NodeKind = Formula::Node::Kind;

}  // namespace

std::string Numbers::operator()(std::int64_t number) {
  const auto found = std::ranges::find(values, number);
  return found == values.end() ? apart(number) : fmt::format("arrays.numbers[{}]", found - values.begin());
}

std::string Numbers::apart(std::int64_t number) {
  values.push_back(number);
  return fmt::format("arrays.numbers[{}]", values.size() - 1);
}

std::string Numbers::index(std::int64_t number) {
  return fmt::format("Index({})",
                     are_sizes_literal || std::abs(number) <= 1 ? std::to_string(number) : (*this)(number));
}

std::string Statements::linear(std::int64_t offset, const Shape& strides) const {
  std::string text = numbers_.index(offset);
  for (std::size_t d = 0; d < strides.size(); ++d) {
    if (strides[d] != 0) text += fmt::format(" + i{} * {}", d, numbers_.index(strides[d]));
  }
  return text;
}

std::string Statements::inside(const std::vector<Formula::Window>& windows) const {
  std::string text = "true";
  for (const auto& [place, size] : windows) {
    const std::string at = linear(place.offset, place.strides);
    text += fmt::format(" && Count({}) < Count({})", at, numbers_.index(size));
  }
  return text;
}

std::string_view code_name(DType dtype) {
#define AUTOGRAD_ROW(dtype, name, stored, ...) #stored,
  constexpr std::array names{AUTOGRAD_TYPES(AUTOGRAD_ROW)};
#undef AUTOGRAD_ROW
  return names.at(static_cast<std::size_t>(dtype));
}

Statements::Statements(const Formula& formula, std::int64_t width, Numbers& numbers)
    : formula_(formula),
      width_(width),
      numbers_(numbers),
      traits_(formula.traits()),
      arrays_{0},
      values_(formula.nodes.size()) {
  for (const Formula::Node& node : formula.nodes)
    arrays_.push_back(arrays_.back() + (node.kind == NodeKind::read ? 1 : 0));
}

std::string Statements::coordinates(std::string_view index, std::size_t first, std::size_t end) const {
  std::string text;
  for (std::size_t d = first; d < end; ++d) {
    text += fmt::format("const Index i{} = Count({}) / {}U{};\n", d, index,
                        product(formula_.sizes, static_cast<std::int64_t>(d) + 1, static_cast<std::int64_t>(end)),
                        d > first ? fmt::format(" % {}U", formula_.sizes[d]) : "");
  }
  return text;
}

std::string Statements::for_each_pack(std::string_view body) const {
  return fmt::format("#pragma unroll\nfor (int h = 0; h < held; ++h) {{\n{}{}}}\n",
                     coordinates("column[h]", formula_.line_rank(), formula_.sizes.size()), body);
}

std::string Statements::pointer(std::size_t number, const Formula::Array& array, DType type) const {
  return fmt::format("(({}*)arrays.at[{}])", code_name(array.is_bits ? uint8 : type), number);
}

std::string Statements::offset(const Formula::Array& array, DType type) const {
  return linear(array.place.offset - formula_.layout_of(array, type).offset, array.place.strides);
}

std::string Statements::address(std::size_t node) const {
  const Formula::Node& read = formula_.nodes[node];
  return fmt::format("{} + ({}){}", pointer(arrays_[node], read.array, read.type), offset(read.array, read.type),
                     read.array.is_bits ? " / 8" : "");
}

std::string Statements::prefetch(std::size_t node) const {
  const std::string condition = inside(formula_.nodes[node].array.windows);
  return fmt::format("if ({}) prefetch({});\n", condition, address(node));
}

std::vector<std::size_t> Statements::woven_with(std::size_t output) const {
  const auto& [node, array, is_update] = formula_.outputs[output];
  const std::int64_t step = step_of_packs(array, formula_.nodes[node].type, width_);
  std::vector<std::size_t> found;
  Formula::Array wanted = array;
  for (std::int64_t phase = 0; phase < step; ++phase) {
    wanted.place.offset = array.place.offset - (array.place.offset % step) + phase;
    const auto other = std::ranges::find(formula_.outputs, wanted, &Formula::Output::array);
    if (other == formula_.outputs.end() || traits_[other->node].phase != traits_[node].phase ||
        formula_.nodes[other->node].type != formula_.nodes[node].type) {
      return {};
    }
    found.push_back(other - formula_.outputs.begin());
  }
  return found;
}

std::pair<std::string, std::string> Statements::load(std::size_t n) const {
  const Formula::Array& array = formula_.nodes[n].array;
  const DType dtype = formula_.nodes[n].type;
  const bool is_pack = varies_across(traits_[n].dims);
  std::string type{code_name(dtype)};
  std::string text = fmt::format("*({})", address(n));
  if (array.is_bits) {
    text = fmt::format("load_bits({}, {}){}", pointer(arrays_[n], array, dtype), offset(array, dtype),
                       is_pack ? "" : "[0]");
    if (is_pack) type = "Bits";
  } else if (is_pack) {
    const std::int64_t step = step_of_packs(array, dtype, width_);
    const std::int64_t phase = step > 0 ? kernels::floor_remainder(array.place.offset, step) : 0;
    type = step > 0 ? fmt::format("Woven<{}, width, {}, {}>", type, step, phase) : fmt::format("Pack<{}, width>", type);
    text = step > 0 ? fmt::format("*(const {}*)({} - {})", type, address(n), phase)
                    : fmt::format("load_apart<width>({}, {})", address(n), numbers_.index(array.place.strides.back()));
  }
  if (!array.windows.empty()) text = fmt::format("{} ? {} : {}{{}}", inside(array.windows), text, type);
  return {type, text};
}

std::string Statements::load_ahead(std::size_t n) {
  const auto [type, text] = load(n);
  const bool is_pack = varies_across(traits_[n].dims);
  before_ += fmt::format("{} v{}[depth]{};\n", type, n, is_pack ? "[held]" : "");
  values_[n] = fmt::format("v{}[d]{}", n, is_pack ? "[h][k]" : "");
  return is_pack ? for_each_pack(fmt::format("v{}[d][h] = {};\n", n, text)) : fmt::format("v{}[d] = {};\n", n, text);
}

std::string Statements::supply(std::size_t n, std::string_view repeated) {
  before_ += fmt::format("Supplier::Values v{}[depth][held];\n", n);
  values_[n] = fmt::format("v{}[d][h][k]", n);
  if (repeated.empty()) return "";
  const std::size_t output = *formula_.output_of_contraction();
  const Formula::Array& array = formula_.outputs[output].array;
  const DType type = formula_.nodes[n].type;
  return for_each_pack(fmt::format("if ({}) v{}[d][h] = *(const Supplier::Values*)({} + ({}));\n", repeated, n,
                                   pointer(arrays_.back() + output, array, type), offset(array, type)));
}

void Statements::conclude(std::size_t n, std::string_view state) {
  using enum Formula::Fold;
  const Formula::Node& node = formula_.nodes[n];
  const std::string divisor = fmt::format("{}(__longlong_as_double({}))", code_name(node.compute),
                                          width_ == 0 ? numbers_(node.bits) : fmt::format("{}LL", node.bits));
  const std::string result = node.fold == sum         ? "value / " + divisor
                             : node.fold == max       ? "value"
                             : node.fold == mean      ? "mean()"
                             : node.fold == deviation ? "deviation()"
                                                      : fmt::format("over({}, {})", divisor, node.fold == root);
  values_[n] = fmt::format("v{}", n);
  before_ += fmt::format("const auto v{} = convert<{}>({}.{});\n", n, code_name(node.type), state, result);
}

std::string Statements::expression(std::size_t n) {
  const Formula::Node& node = formula_.nodes[n];
  if (node.kind == NodeKind::inside) return inside(node.array.windows);
  std::vector<std::string> operands;
  operands.reserve(node.operands.size());
  // What is worked out once for many points can afford to read its numbers, which often differ from layer to layer.
  using enum kernels::Function;
  const bool reads_numbers =
      traits_[n].dims != formula_.all() && (node.function == mul || node.function == div || node.function == lt);
  for (const std::size_t operand : node.operands) {
    const Formula::Node& source = formula_.nodes[operand];
    const bool is_number = reads_numbers && source.kind == NodeKind::constant && source.type == float64;
    operands.push_back(is_number ? fmt::format("__longlong_as_double({})", numbers_(source.bits)) : value(operand));
  }
  const auto needs_no_rounding = [&](std::size_t operand) {
    const Formula::Node& source = formula_.nodes[operand];
    // A whole number below 256 is one of both half types.
    const auto number = std::bit_cast<double>(source.bits);
    const bool is_small = source.kind == NodeKind::constant && source.type == float64 && number == std::rint(number) &&
                          std::abs(number) < 256;
    return source.type == node.type || source.type == boolean || is_small;
  };
  if ((node.function == to_e4m3 || node.function == to_e5m2) && node.type == uint8)
    return fmt::format("to_float8<Function::{}>({})", kernels::info(node.function).name, fmt::join(operands, ", "));
  constexpr std::array choices{copy, neg, abs, relu, maximum, minimum, clamp, where};
  if (is_half(node.type) && std::ranges::count(choices, node.function) > 0 &&
      std::ranges::all_of(node.operands, needs_no_rounding)) {
    return fmt::format("choice<Function::{}, {}>({})", kernels::info(node.function).name, code_name(node.type),
                       fmt::join(operands, ", "));
  }
  return fmt::format("step<Function::{}, {}, {}>({})", kernels::info(node.function).name, code_name(node.compute),
                     code_name(node.type), fmt::join(operands, ", "));
}

std::string Statements::value(std::size_t n) {
  const Formula::Node& node = formula_.nodes[n];
  if (!values_[n].empty()) return values_[n];
  if (node.kind == NodeKind::constant) {
    const auto bits = static_cast<std::uint64_t>(node.bits);
    return fmt::format("{}({:#x}ULL)", node.type == int64 ? "std::int64_t" : "__longlong_as_double", bits);
  }
  const bool is_read = node.kind == NodeKind::read;
  const auto [type, text] = is_read ? load(n)
                                    : std::pair{is_half(node.type) ? fmt::format("Rounded<{}>", code_name(node.type))
                                                                   : std::string{code_name(node.type)},
                                                expression(n)};
  if (!varies_across(traits_[n].dims)) {
    before_ += fmt::format("const {} v{} = {};\n", type, n, text);
    return values_[n] = fmt::format("v{}", n);
  }
  before_ += fmt::format("{} v{}[held]{};\n", type, n, is_read ? "" : "[width]");
  (is_read ? in_pack_ : in_lane_) += fmt::format("v{}[h]{} = {};\n", n, is_read ? "" : "[k]", text);
  return values_[n] = fmt::format("v{}[h][k]", n);
}

void Statements::store(std::size_t output, std::string_view condition) {
  const auto& [node, array, is_update] = formula_.outputs[output];
  const DType type = formula_.nodes[node].type;
  const std::string result = value(node);
  const std::string start = pointer(arrays_.back() + output, array, type);
  const std::string at = offset(array, type);
  if (!varies_across(array.place.dims())) {
    before_ += fmt::format("if ({}{}) {}[{}] = {};\n", condition, width_ > 0 ? " && leads" : "", start, at, result);
    return;
  }
  const std::vector<std::size_t> woven = woven_with(output);
  if (!woven.empty() && woven[0] != output) return;
  const std::vector<std::size_t> parts = woven.empty() ? std::vector{output} : woven;
  const bool rounds_pairs = is_half(type) && width_ > 1 && !woven.empty();
  in_pack_ +=
      fmt::format("Pack<{}, width * {}> y{};\n", code_name(rounds_pairs ? float32 : type), parts.size(), output);
  for (std::size_t phase = 0; phase < parts.size(); ++phase) {
    const std::string part = value(formula_.outputs[parts[phase]].node);
    in_lane_ +=
        fmt::format("y{}[k * {} + {}] = {}({});\n", output, parts.size(), phase, rounds_pairs ? "unrounded" : "", part);
  }
  after_lanes_ += fmt::format("if ({} && has[h]) ", condition);
  after_lanes_ += array.is_bits   ? fmt::format("{}[({}) >> 3] = to_bits(y{});\n", start, at, output)
                  : woven.empty() ? fmt::format("store_apart({} + ({}), {}, y{});\n", start, at,
                                                numbers_.index(array.place.strides.back()), output)
                                  : fmt::format("kernels::store{}({} + ({}), y{});\n", rounds_pairs ? "_rounded" : "",
                                                start, at, output);
}

std::pair<std::string, std::string> Statements::store_down(std::size_t output) {
  const auto& [node, array, is_update] = formula_.outputs[output];
  const DType type = formula_.nodes[node].type;
  const std::string result = value(node);
  in_lane_ += fmt::format("t{}[k].put(d, {});\n", output, result);
  return {fmt::format("Column t{}[width];\n", output),
          for_each_pack(fmt::format("#pragma unroll\nfor (int k = 0; k < width; ++k) if (is_live && has[h]) "
                                    "*(Column*)({} + ({} + k * {})) = t{}[k];\n",
                                    pointer(arrays_.back() + output, array, type), offset(array, type),
                                    numbers_.index(array.place.strides.back()), output))};
}

std::string Statements::take() {
  std::string text = std::exchange(before_, {});
  if (in_pack_.empty() && in_lane_.empty()) return text;
  return text + for_each_pack(fmt::format("{}#pragma unroll\nfor (int k = 0; k < width; ++k) {{\n{}}}\n{}",
                                          std::exchange(in_pack_, {}), std::exchange(in_lane_, {}),
                                          std::exchange(after_lanes_, {})));
}

}  // namespace autograd::detail::gpu
