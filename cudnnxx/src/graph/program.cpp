// Builds a program: its operands, its nodes and its description.

#include "graph/program.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include <cudnnxx/batch_norm/plan.hpp>

#include "base/errors.hpp"
#include "base/layouts.hpp"

namespace cudnnxx::detail::builder {

namespace {

Layout number_layout() { return packed(CUDNN_DATA_FLOAT, Order::channels_first, {1}, Alignment{sizeof(float)}); }

/// The "x" of "... [with auto Member = &Operands::x]".
std::string name_of(Field field) {
  const std::string_view signature = field.signature;
  const std::string_view tail = signature.substr(signature.rfind(':') + 1);
  return std::string{tail.substr(0, tail.find_first_of("])"))};
}

void require_untied(const Program& program, Field field) {
  const std::string name = name_of(field);
  require(std::ranges::count(program.slots, name, &Slot::name) == 0, "the graph already uses the field {}", name);
}

void tie(Program& program, Field field, Tensor& tensor, Storage storage, Use use) {
  tensor.storage = storage;
  tensor.slot = program.slots.size();
  program.slots.push_back({name_of(field), tensor.layout, use});
  program.readers.push_back(field.read);
}

/// The id of a new tensor that is tied to the field.
std::size_t add_operand(Program& program, Field field, const Layout& layout, Storage storage, Use use) {
  require_untied(program, field);
  tie(program, field, program.tensors.emplace_back(Tensor{layout}), storage, use);
  return program.tensors.size() - 1;
}

}  // namespace

Edge::Edge(double value) noexcept : constant{value} {}
Edge::Edge(std::shared_ptr<Program> owner, std::size_t tensor) noexcept : program{std::move(owner)}, id{tensor} {}
Edge::Edge(const Edge& other) noexcept = default;
Edge& Edge::operator=(const Edge& other) noexcept = default;
Edge::~Edge() = default;

Layout Edge::layout() const { return program ? program->tensors[id].layout : number_layout(); }

Builder::Builder() : program_{std::make_shared<Program>()} {}
Builder::Builder(Builder&& other) noexcept = default;
Builder& Builder::operator=(Builder&& other) noexcept = default;
Builder::~Builder() = default;

Program& Builder::program() const {
  require(program_ != nullptr, "the graph has been moved from");
  return *program_;
}

Edge Builder::input(Field field, const Layout& layout) {
  return {program_, add_operand(program(), field, layout, Storage::operand, Use::read)};
}

Running Builder::running(Field mean, Field variance, const Layout& layout, const Edge& factor) {
  Program& graph = program();
  require(!factor.program || factor.program == program_, "the averaging factor belongs to another graph");
  check_averaging_factor(factor.constant);
  const auto updated = [&](Field field) {
    return Edge{program_, add_operand(graph, field, layout, Storage::updated, Use::write)};
  };
  const Running result{updated(mean), updated(variance), factor};
  if (factor.program) graph.averaging_factors.push_back(graph.tensors[factor.id].slot);
  return result;
}

Edge Builder::number(Field field) {
  return {program_, add_operand(program(), field, number_layout(), Storage::number, Use::host_scalar)};
}

Edge Builder::output(Field field, const Edge& value, cudnnDataType_t type, const Layout* layout) {
  Program& graph = program();
  require(value.program == program_, "the value for the output {} belongs to another graph", name_of(field));
  require_untied(graph, field);
  if (layout != nullptr) require_dims("output", name_of(field), value, layout->dims());

  // The value itself stays as it is, since its type promises a format. Planning removes the copy where it can.
  const Edge stored = copy(type, value);
  Tensor& tensor = graph.tensors[stored.id];
  if (layout != nullptr) tensor.layout = *layout;
  tie(graph, field, tensor, Storage::operand, Use::write);
  return stored;
}

std::size_t Builder::size(Field field) const {
  const std::vector<Slot>& slots = program().slots;
  const auto slot = std::ranges::find(slots, name_of(field), &Slot::name);
  require(slot != slots.end(), "the graph does not use the field {}", name_of(field));
  return slot->layout.size();
}

std::string Builder::to_string() const { return program().to_string(); }

std::string Node::kind() const {
  const std::size_t start = name.find('<');
  return start == std::string::npos ? name : name.substr(0, start) + name.substr(name.rfind('>') + 1);
}

bool Program::has_images() const { return std::ranges::count(nodes, Axes::images, &Node::axes) > 0; }

std::size_t Program::uses(std::size_t tensor) const {
  std::size_t count = 0;
  for (const Node& node : nodes) count += std::ranges::count(node.inputs, tensor);
  return count;
}

bool Program::is_used(std::size_t tensor) const { return tensors[tensor].storage != Storage::none || uses(tensor) > 0; }

std::string Program::to_string() const {
  const auto name = [&](std::size_t id) {
    const Tensor& tensor = tensors[id];
    if (tensor.storage == Storage::constant) return fmt::to_string(tensor.constant);
    return tensor.storage == Storage::none ? fmt::format("%{}", id) : slots[tensor.slot].name;
  };
  std::vector<std::string> operands;
  operands.reserve(slots.size());
  for (const Slot& slot : slots) {
    operands.push_back(slot.name + ": " + (slot.use == Use::host_scalar ? "number" : slot.layout.to_string()));
  }
  std::string text = fmt::format("graph({})", fmt::join(operands, ", "));
  for (const Node& node : nodes) {
    std::vector<std::string> inputs(node.inputs.size());
    std::vector<std::string> results(node.results.size());
    std::ranges::transform(node.inputs, inputs.begin(), name);
    std::ranges::transform(node.results, results.begin(), [&](std::size_t id) {
      return tensors[id].storage == Storage::none ? name(id) + ": " + tensors[id].layout.to_string() : name(id);
    });
    text += fmt::format("; {} = {}({})", fmt::join(results, ", "), node.name, fmt::join(inputs, ", "));
  }
  return text;
}

std::vector<Edge> add_node(Node node, const std::vector<Edge>& inputs, const std::vector<Layout>& results) {
  std::shared_ptr<Program> program;
  for (const Edge& input : inputs) {
    require(!program || !input.program || input.program == program, "{}: its values belong to different graphs",
            node.name);
    if (input.program) program = input.program;
  }
  for (const Edge& input : inputs) {
    node.inputs.push_back(input.program ? input.id : program->tensors.size());
    if (!input.program) program->tensors.push_back({input.layout(), Storage::constant, 0, input.constant});
  }
  std::vector<Edge> edges;
  for (const Layout& layout : results) {
    node.results.push_back(edges.emplace_back(program, program->tensors.size()).id);
    program->tensors.push_back({layout});
  }
  program->nodes.push_back(std::move(node));
  return edges;
}

Layout like(const Layout& model, cudnnDataType_t type, Ints dims) {
  const Layout packed_result{type, model.order() == Order::strided ? Order::channels_first : model.order(), dims,
                             Alignment{}};
  if (model.order() != Order::strided) return packed_result;

  return {type, dims, generator::packed_strides(dims_of(packed_result), axes_by_stride(model)), Alignment{}};
}

Layout per_channel(const Layout& images) {
  std::vector<std::int64_t> dims(images.rank(), 1);
  dims[1] = images.dim(1);
  return like(images, CUDNN_DATA_FLOAT, dims);
}

void require_dims(std::string_view operation, std::string_view argument, const Edge& value, Ints expected) {
  const Layout layout = value.layout();
  require(std::ranges::equal(layout.dims(), expected), "{}: {} must be {}, but it is {}", operation, argument, expected,
          layout.dims());
}

}  // namespace cudnnxx::detail::builder
