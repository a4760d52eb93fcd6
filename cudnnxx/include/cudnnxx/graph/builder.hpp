#pragma once

#include <optional>
#include <string>
#include <vector>

#include <cudnnxx/filter.hpp>
#include <cudnnxx/graph/value.hpp>
#include <cudnnxx/plan.hpp>
#include <cudnnxx/tensor.hpp>

namespace cudnnxx {

namespace detail::builder {

/// Takes one field out of a set of operands.
using Reader = Memory (*)(const void* operands);

struct Field {
  /// The compiler's name for a function whose template argument is the field. It ends in the field's name.
  const char* signature;
  Reader read;
};

template <auto Member>
const char* signature_of() noexcept {
  return __PRETTY_FUNCTION__;
}

/// What a pointer to a field says. `Type` is const for a field that is read, and void if it is no operand.
template <class Pointer>
struct FieldTraits {
  using Type = void;
};
template <class Owner, class T>
struct FieldTraits<Operand<T> Owner::*> {
  using Type = T;
};
template <auto Member>
using FieldType = typename FieldTraits<decltype(Member)>::Type;

template <class Operands, auto Member>
Field field_of() {
  static_assert(
      requires(const Operands& operands) { operands.*Member; },
      "cudnnxx: the field must belong to the graph's own operands");
  const Reader read = [](const void* operands) -> Memory {
    const auto& field = static_cast<const Operands*>(operands)->*Member;
    if constexpr (std::same_as<decltype(field), const InNumber&>) {
      return {const_cast<float*>(&field.value), 1, true};
    } else {
      return field;
    }
  };
  return {signature_of<Member>(), read};
}

template <class T>
concept Storable = Element<T> && !std::same_as<T, double>;

template <class Descriptor>
struct ValueFormat;
template <class T, class F>
struct ValueFormat<TensorDescriptor<T, F>> {
  using Type = F;
};
template <class T, class F>
struct ValueFormat<FilterDescriptor<T, F>> {
  using Type = graph::Filter<F>;
};

struct Running {
  Edge mean;
  Edge variance;
  Edge averaging_factor;
};

/// The part of a `Graph` that does not depend on its operands' type.
class Builder {
 public:
  Builder();
  Builder(Builder&& other) noexcept;
  Builder& operator=(Builder&& other) noexcept;
  ~Builder();

  Edge input(Field field, const Layout& layout);
  Running running(Field mean, Field variance, const Layout& layout, const Edge& factor);
  Edge number(Field field);
  /// With no `layout`, the value's own.
  Edge output(Field field, const Edge& value, cudnnDataType_t type, const Layout* layout);

  [[nodiscard]] std::size_t size(Field field) const;
  /// Throws `InvalidArgument` if the graph was moved from.
  [[nodiscard]] Program& program() const;
  [[nodiscard]] std::string to_string() const;

 private:
  std::shared_ptr<Program> program_;
};

SharedPlan plan_graph(HandleView handle, const Builder& graph, const Policy& policy);

class BoundPlan : public Plan {
 public:
  BoundPlan(SharedPlan state, const Builder& graph);
  BoundPlan(const BoundPlan& other);
  BoundPlan& operator=(const BoundPlan& other);
  ~BoundPlan();

 protected:
  void read_and_run(HandleView handle, const void* operands, DeviceSpan<std::byte> workspace) const;

 private:
  std::vector<Reader> readers_;
  std::vector<std::size_t> averaging_factors_;
};

}  // namespace detail::builder

namespace graph {

/// A batch norm's running mean and unbiased variance, from `Graph::running`. One operation updates them in place.
class Running {
 public:
  explicit Running(const detail::builder::Running& erased) noexcept : erased_{erased} {}

 private:
  friend struct detail::Access;

  detail::builder::Running erased_;
};

/// Operations that are to run together. `Operands` is your struct of `In<T>`, `Out<T>` and `InNumber` fields: the
/// graph ties its inputs and outputs to them, and its plan takes that struct. Needs no GPU, and serves one thread at
/// a time. Tying a field twice throws `InvalidArgument`.
template <class Operands>
class Graph {
 public:
  /// The tensor or filter in an `In` field.
  template <auto Field, class Descriptor>
  [[nodiscard]] auto input(const Descriptor& descriptor, Location where = Location::current()) {
    using T = typename Descriptor::ElementType;
    using Given = detail::builder::FieldType<Field>;
    static_assert(std::is_const_v<Given>, "cudnnxx: a graph's input must be an In field");
    static_assert(std::same_as<const Given, const T>,
                  "cudnnxx: the field and its descriptor must have one element type");
    static_assert(detail::builder::Storable<T>, "cudnnxx: a graph computes in float, so it takes no double data");
    return Value<T, typename detail::builder::ValueFormat<Descriptor>::Type>{
        detail::at(where, [&] { return erased_.input(field<Field>(), detail::layout_of(descriptor)); })};
  }

  /// The number in an `InNumber` field, which can differ from run to run.
  template <auto Field>
  [[nodiscard]] Number number(Location where = Location::current()) {
    static_assert(std::convertible_to<decltype(Field), InNumber Operands::*>,
                  "cudnnxx: a graph's number must be an InNumber field");
    return Number{detail::at(where, [&] { return erased_.number(field<Field>()); })};
  }

  /// Two `Out<float>` fields, updated as `running = (1 - averaging_factor) * running + averaging_factor * batch`. The
  /// factor must be from 0 to 1.
  template <auto Mean, auto Variance, class F>
  [[nodiscard]] Running running(const TensorDescriptor<float, F>& channels, const Number& averaging_factor = 0.1,
                                Location where = Location::current()) {
    static_assert(std::same_as<detail::builder::FieldType<Mean>, float> &&
                      std::same_as<detail::builder::FieldType<Variance>, float>,
                  "cudnnxx: running statistics must be Out<float> fields");
    return Running{detail::at(where, [&] {
      return erased_.running(field<Mean>(), field<Variance>(), detail::layout_of(channels),
                             detail::builder::edge_of(averaging_factor));
    })};
  }

  /// Writes `value`, packed and converted to the field's element type, to an `Out` field. Returns what is written;
  /// operations that go on from an output should take that, or cuDNN would have to keep both.
  template <auto Field, class T, class F>
  auto output(const Value<T, F>& value, Location where = Location::current()) {
    return store<Field, F>(detail::builder::edge_of(value), nullptr, where);
  }

  /// The same for memory that is strided or less aligned.
  template <auto Field, class T, class F, class Descriptor>
  auto output(const Value<T, F>& value, const Descriptor& descriptor, Location where = Location::current()) {
    using G = typename detail::builder::ValueFormat<Descriptor>::Type;
    static_assert(std::same_as<const detail::builder::FieldType<Field>, const typename Descriptor::ElementType>,
                  "cudnnxx: the field and its descriptor must have one element type");
    detail::builder::require_same_format<F, G>();
    return store<Field, G>(detail::builder::edge_of(value), &detail::layout_of(descriptor), where);
  }

  /// How many elements a field's memory must hold. Throws `InvalidArgument` if the graph does not use the field.
  template <auto Field>
  [[nodiscard]] std::size_t size(Location where = Location::current()) const {
    return detail::at(where, [&] { return erased_.size(field<Field>()); });
  }

  using PrintedByCudnnxx = void;
  [[nodiscard]] std::string to_string() const { return erased_.to_string(); }

 private:
  friend struct detail::Access;

  template <auto Field>
  static detail::builder::Field field() {
    return detail::builder::field_of<Operands, Field>();
  }

  template <auto Field, class F>
  auto store(const detail::builder::Edge& value, const detail::Layout* layout, Location where) {
    using T = std::remove_const_t<detail::builder::FieldType<Field>>;
    static_assert(!std::is_void_v<T> && std::same_as<T, detail::builder::FieldType<Field>>,
                  "cudnnxx: a graph's output must be an Out field");
    static_assert(detail::builder::Storable<T>, "cudnnxx: a graph computes in float, so it takes no double data");
    return Value<T, F>{
        detail::at(where, [&] { return erased_.output(field<Field>(), value, detail::builder::type_of<T>, layout); })};
  }

  detail::builder::Builder erased_;
};

/// A graph, ready to run, which reports what any `Plan` does. It does not refer to the graph. An operand that is
/// written must not overlap another, except that an output may be the very memory of an input with its layout, if only
/// pointwise operations lead from that input to the outputs, as from a residual.
template <class O>
class GraphPlan : public detail::builder::BoundPlan {
 public:
  using Operands = O;

  GraphPlan(const detail::SharedPlan& state, const Graph<O>& graph) : BoundPlan{state, detail::Access::erased(graph)} {}

  /// Checks the operands, throws `InvalidArgument` if one is wrong, and enqueues the work on the handle's stream.
  void operator()(HandleView handle, const Operands& operands, DeviceSpan<std::byte> workspace,
                  Location where = Location::current()) const {
    detail::at(where, [&] { read_and_run(handle, &operands, workspace); });
  }
};

/// Takes one of cuDNN's fused engines if it computes the right values, and else runs the graph in steps. Throws
/// `InvalidArgument` if the graph has no output, or an input or a result that reaches none, and `NotSupported` if the
/// policy leaves no way to run it. `Policy::micro_batch` has no effect.
template <class Operands>
[[nodiscard]] GraphPlan<Operands> plan_graph(HandleView handle, const Graph<Operands>& graph, const Policy& policy = {},
                                             Location where = Location::current()) {
  return {detail::at(where, [&] { return detail::builder::plan_graph(handle, detail::Access::erased(graph), policy); }),
          graph};
}

/// The same, but gives nothing where `plan_graph` would throw `NotSupported`.
template <class Operands>
[[nodiscard]] std::optional<GraphPlan<Operands>> try_plan_graph(HandleView handle, const Graph<Operands>& graph,
                                                                const Policy& policy = {},
                                                                Location where = Location::current()) {
  return detail::unless_unsupported([&] { return plan_graph(handle, graph, policy, where); });
}

}  // namespace graph

}  // namespace cudnnxx
