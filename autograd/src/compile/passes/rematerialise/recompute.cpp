// Arithmetic is free beside the memory traffic, so a kernel works out a value again wherever that moves fewer bytes
// than storing and reading it.
#include <algorithm>

#include "compile/passes/fuse/hoarding.hpp"
#include "compile/passes/fuse/joining.hpp"
#include "compile/passes/passes.hpp"
#include "compile/passes/patterns.hpp"
#include "compile/passes/rematerialise/masks.hpp"
#include "ops/linear/matmul.hpp"

namespace autograd::detail::passes {
namespace {

/// A value that its reader repeats is worked out at each of its points, so it must take few steps.
constexpr int most_repeated_nodes = 3;

auto read_of(const Formula& formula, std::size_t buffer) {
  return std::ranges::find_if(
      formula.nodes, [=](const Node& node) { return node.kind == Node::Kind::read && node.array.buffer == buffer; });
}

auto output_in(const Formula& formula, std::size_t buffer) {
  return std::ranges::find(formula.outputs, buffer, [](const Formula::Output& output) { return output.array.buffer; });
}

/// Whether a kernel that was `before` has registers to be `after`.
bool has_registers(const Formula& before, const Formula& after) {
  const auto streams = [](const Formula& formula) {
    return std::ranges::count_if(formula.nodes, [&](const Node& node) {
      return node.kind == Node::Kind::read && !node.array.is_bits && (node.array.place.dims() & formula.rows()) != 0;
    });
  };
  // A contraction leaves few to its epilogue.
  return after.kept() <= std::max(before.kept(), Formula::most_kept) &&
         (after.contracted() == nullptr || streams(after) <= std::max<std::int64_t>(streams(before), 2));
}

/// Whether a kernel's threads would move shorter runs of neighbours, and not for wider elements' sake. A small value is
/// not worth the runs that the kernel could have once it is rid of those elements.
bool narrows(const Formula& before, const Formula& after, bool is_small) {
  if (after.sizes.size() <= before.sizes.size()) return false;
  return after.width() < before.width() || (is_small && before.sizes.back() % 8 == 0 && after.sizes.back() % 8 != 0);
}

/// The trade of one stored value for its formula.
class Recomputation {
 public:
  Recomputation(Rewriter& trace, StepId maker, Formula formula, std::size_t buffer)
      : trace_(trace),
        maker_id_(maker),
        maker_(std::move(formula)),
        buffer_(buffer),
        traits_(maker_.traits()),
        own_outputs_(maker_.outputs.size()) {}

  void weigh_and_apply() {
    std::vector<Offer> offers;
    std::int64_t cost = 0;
    const std::vector<StepId> readers = trace_.users(buffer_).readers;
    for (const StepId reader : readers) {
      const std::optional<Formula> formula = formula_of(trace_, reader);
      std::optional<Offer> offer = formula ? offer_for(reader, *formula, false) : std::nullopt;
      if (auto other = formula ? offer_for(reader, *formula, true) : std::nullopt;
          other && (!offer || other->cost <= offer->cost)) {
        offer = std::move(other);
      }
      if (offer) cost += offers.emplace_back(std::move(*offer)).cost;
    }
    if (offers.size() < readers.size() || !trace_.is_temporary({buffer_}) || cost >= saving()) {
      std::erase_if(offers, [](const Offer& offer) { return offer.cost >= 0; });
    }
    if (offers.empty()) return;

    if (maker_.outputs.size() > own_outputs_) {
      if (!replace_by(trace_, {maker_id_}, maker_)) return;
      maker_id_ = trace_.newest();
    }
    for (const Offer& offer : offers) replace_by(trace_, {offer.reader}, offer.formula);
    prune(trace_, maker_id_, maker_);
  }

 private:
  struct Offer {
    StepId reader = 0;
    Formula formula;
    std::int64_t cost = 0;  ///< In bytes, beyond what the reader moves now.
  };

  /// The bytes that the maker would be spared if nobody read the value.
  [[nodiscard]] std::int64_t saving() const {
    Formula before = maker_;
    before.outputs.resize(own_outputs_);
    Formula after = maker_;
    after.outputs.erase(output_in(after, buffer_));
    return settle(after) ? traffic_of(before) - traffic_of(after) : 0;
  }

  /// The output from which a reader is to take node `n`, if any. A row's statistics are given one, and
  /// so is a value that the stored one only widens.
  std::optional<std::size_t> stop_at(std::size_t n, const Formula& reader, bool takes_outputs) {
    const bool is_statistic = traits_[n].phase > 0 && traits_[n].dims == maker_.lines();
    for (std::size_t k = 0; k < maker_.outputs.size(); ++k) {
      const auto& [node, array, is_update] = maker_.outputs[k];
      if (node != n || array.buffer == buffer_ || is_update || trace_.users(array.buffer).writers.size() > 1) continue;
      if (is_statistic || takes_outputs || read_of(reader, array.buffer) != reader.nodes.end()) return k;
    }
    const Node& stored = maker_.nodes[output_in(maker_, buffer_)->node];
    const Node& node = maker_.nodes[n];
    const bool is_narrower = takes_outputs && stored.kind == Node::Kind::map &&
                             stored.function == kernels::Function::copy && stored.operands[0] == n &&
                             node.kind == Node::Kind::map && traits_[n].dims == maker_.all() &&
                             element_size(node.type) < element_size(stored.type);
    if (!is_statistic && !is_narrower) return std::nullopt;
    Formula::Affine place{0, Shape(maker_.sizes.size())};
    std::int64_t elements = 1;
    const std::vector<std::size_t> order = maker_.memory_order();
    for (const std::size_t d : std::vector(order.rbegin(), order.rend())) {
      if (is_narrower || d < maker_.line_rank()) place.strides[d] = std::exchange(elements, elements * maker_.sizes[d]);
    }
    maker_.outputs.push_back({n, {trace_.add_buffer({elements * element_size(node.type)}), std::move(place)}});
    return maker_.outputs.size() - 1;
  }

  /// `takes_outputs` says to start from the maker's other outputs rather than from its inputs.
  std::optional<Offer> offer_for(StepId id, const Formula& old, bool takes_outputs) {
    const std::size_t root = output_in(maker_, buffer_)->node;
    const bool is_per_row = output_in(maker_, buffer_)->array.place.dims() == maker_.lines();
    if (traits_[root].is_late || (traits_[root].phase > 0 && is_per_row)) return std::nullopt;
    std::vector<std::optional<std::size_t>> stops(root + 1);
    std::vector<bool> is_needed(root + 1);
    is_needed[root] = true;
    int steps = 0;
    for (std::size_t n = root + 1; n-- > 0;) {
      const Node& node = maker_.nodes[n];
      if (!is_needed[n]) continue;
      stops[n] = stop_at(n, old, takes_outputs);
      if (stops[n]) continue;
      if (node.contraction) return std::nullopt;
      if (node.kind == Node::Kind::read && !stays_between(trace_, node.array.buffer, maker_id_, id))
        return std::nullopt;
      steps += node.kind == Node::Kind::map ? 1 : 0;
      for (const std::size_t operand : node.operands) is_needed[operand] = true;
    }

    Formula reader = old;
    for (auto read = read_of(reader, buffer_); read != reader.nodes.end(); read = read_of(reader, buffer_)) {
      const bool repeats = read->array.place.dims() != reader.all();
      if (read->type != maker_.nodes[root].type || (repeats && steps > most_repeated_nodes)) return std::nullopt;
      if (!substitute(reader, read - reader.nodes.begin(), stops)) return std::nullopt;
    }
    if (!settle(reader) || narrows(old, reader, maker_.volume(maker_.all()) < old.volume(old.all())) ||
        would_hoard(trace_, id, step_of(trace_, reader).inputs, trace_.buffer({buffer_}).bytes)) {
      return std::nullopt;
    }
    // A trade that only breaks even is not worth its arithmetic.
    const std::int64_t margin = trace_.buffer({buffer_}).bytes / 32;
    const std::int64_t more = traffic_of(reader) - traffic_of(old);
    // Narrower threads have room for half as many values again. That does not pay for more loads, nor for a mask's
    // bits.
    if (!has_registers(old, reader) &&
        (!reader.can_narrow() || reader.kept() > Formula::most_kept * 3 / 2 || more >= margin ||
         condition_on(old, read_of(old, buffer_) - old.nodes.begin()))) {
      return std::nullopt;
    }
    return Offer{id, std::move(reader), more + margin};
  }

  /// Puts the value's formula in the place of the node that reads it.
  bool substitute(Formula& reader, std::size_t read, const std::vector<std::optional<std::size_t>>& stops) const {
    const Formula::Output& stored = *output_in(maker_, buffer_);
    std::optional<Formula> guest = aligned(maker_, stored.array.place, reader, reader.nodes[read].array);
    if (!guest) return false;
    const std::vector<Formula::Window>& windows = reader.nodes[read].array.windows;
    for (std::size_t n = 0; n < stops.size(); ++n) {
      Node& node = guest->nodes[n];
      if (stops[n]) node = {.kind = Node::Kind::read, .type = node.type, .array = guest->outputs[*stops[n]].array};
      if (node.kind == Node::Kind::read)
        node.array.windows.insert(node.array.windows.end(), windows.begin(), windows.end());
    }
    Formula rebuilt{.sizes = reader.sizes, .outputs = reader.outputs};
    Importer import{rebuilt, reader};
    import.known[read] = Importer{rebuilt, *guest}(stored.node);
    for (Formula::Output& output : rebuilt.outputs) output.node = import(output.node);
    reader = std::move(rebuilt);
    return true;
  }

  Rewriter& trace_;
  StepId maker_id_;
  Formula maker_;
  std::size_t buffer_;
  std::vector<Formula::Traits> traits_;
  std::size_t own_outputs_;  ///< Those of the maker's that it had at first.
};

/// Whether step `id` makes a weight's gradient, and does not take `images` as the incoming gradient.
bool is_weight_gradient(const Rewriter& trace, StepId id, std::size_t images) {
  const auto step = trace.as<Convolution>(id);
  const auto product = trace.as<Matmul>(id);
  return ((step && step->op.pass == Convolution::Pass::backward_filter) || (product && product->op.widens)) &&
         trace.step(id).inputs[0].buffer != images;
}

/// Has a later kernel that reads the operands of `value` anyway write it again, for `readers`.
void repeat_for(Rewriter& trace, const Value& value, const std::vector<StepId>& readers) {
  const auto maker = trace.producer<Op>(value);
  std::optional<Formula> again = maker ? formula_of(trace, maker->id) : std::nullopt;
  if (!again || std::ranges::count(maker->outputs, value.buffer, &Value::buffer) > 1) return;
  // What the maker stores besides, such as a norm's statistics, is read back.
  const std::size_t root = output_in(*again, value.buffer)->node;
  for (const auto& [node, array, is_update] : again->outputs) {
    if (node != root && !is_update && trace.producer<Op>({array.buffer}))
      again->nodes[node] = {.kind = Node::Kind::read, .type = again->nodes[node].type, .array = array};
  }
  again->outputs = {*output_in(*again, value.buffer)};
  const std::size_t fresh = again->outputs[0].array.buffer = trace.add_buffer({trace.buffer(value).bytes});
  if (!settle(*again) || std::ranges::max(again->nodes, {}, &Node::kind).kind >= Node::Kind::fold) return;
  const Node& source = *std::ranges::max_element(again->nodes, {}, [&](const Node& node) {
    return node.kind == Node::Kind::read ? again->volume(node.array.place.dims()) : 0;
  });
  if (source.kind != Node::Kind::read || trace.users(source.array.buffer).readers.empty()) return;

  const StepId host = trace.users(source.array.buffer).readers.back();
  const auto changes = [&](const Node& node) {
    const auto source_step = node.kind == Node::Kind::read ? trace.producer<Op>({node.array.buffer}) : std::nullopt;
    return node.kind == Node::Kind::read && !source_step && !stays_between(trace, node.array.buffer, maker->id, host);
  };
  const std::optional<Formula> alone = formula_of(trace, host);
  // Only the epilogue of a long product has time to spare.
  const Node* const product = alone ? alone->contracted() : nullptr;
  const bool is_pressed = product != nullptr &&
                          !(product->contraction->is_wide && product->contraction->operands[0].layout.shape[1] >= 1536);
  if (!alone || is_pressed || trace.position(host) < trace.position(readers.back()) ||
      std::ranges::any_of(again->nodes, changes))
    return;
  std::optional<Formula> both = joined(*alone, *again);
  if (!both || !settle(*both) || !has_registers(*alone, *both) ||
      traffic_of(*both) - traffic_of(*alone) > value.bytes() * 3 / 2)
    return;
  const bool are_later =
      std::all_of(readers.rbegin(), readers.rend(), [&](StepId id) { return trace.delay(id, host); });
  if (are_later && replace_by(trace, {host}, *both)) trace.redirect(value.buffer, fresh, trace.newest());
}

}  // namespace

void recompute_values(Rewriter& trace) {
  // One trade can make another pay, on either side of it, so the rounds go to and fro.
  constexpr int most_rounds = 4;
  for (int round = 0; round < most_rounds; ++round) {
    std::vector<std::size_t> buffers;
    for (const StepId id : trace.steps()) {
      for (const Value& output : trace.step(id).outputs) buffers.push_back(output.buffer);
    }
    if (round % 2 == 1) std::ranges::reverse(buffers);
    const StepId newest = trace.newest();
    for (const std::size_t buffer : buffers) {
      const auto maker = trace.producer<Op>({buffer});
      std::optional<Formula> formula = maker ? formula_of(trace, maker->id) : std::nullopt;
      if (formula && std::ranges::count(maker->outputs, buffer, &Value::buffer) == 1)
        Recomputation{trace, maker->id, std::move(*formula), buffer}.weigh_and_apply();
    }
    if (trace.newest() == newest) return;
  }
}

void repeat_for_weight_gradients(Rewriter& trace) {
  trace.for_each<Op>([&](const Match<Op>& step) {
    if (step.inputs.size() < 2 || !trace.is_temporary(step.inputs[1]) ||
        !is_weight_gradient(trace, step.id, step.inputs[1].buffer))
      return;
    const Value images = step.inputs[1];
    const auto is_late = [&](StepId id) { return is_weight_gradient(trace, id, images.buffer); };
    std::vector<StepId> readers = trace.readers(images);
    const auto first = std::ranges::find_if(readers, is_late);
    const bool has_other_use = first != readers.begin();
    readers.erase(readers.begin(), first);
    if (has_other_use && std::ranges::all_of(readers, is_late)) repeat_for(trace, images, readers);
  });
}

}  // namespace autograd::detail::passes
