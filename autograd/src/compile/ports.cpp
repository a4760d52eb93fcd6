#include "compile/ports.hpp"

#include <algorithm>
#include <map>

#include "device/launch.hpp"
#include "kernels/gradients.hpp"

namespace autograd::detail {
namespace {

// Costs are the bytes that a GPU copies in the same time, which is about 1 MiB a microsecond.
constexpr std::int64_t cost_of_a_copy = 1 << 18;
constexpr std::int64_t cost_of_capturing_a_step = 16 << 20;
constexpr std::int64_t cost_of_a_graph = 16 * cost_of_capturing_a_step;

/// Copies between places and the ports' own memory, all in one launch.
class Copies {
 public:
  enum class Way : std::uint8_t { in, out };

  explicit Copies(Way way) : way_(way) {}

  void add(const Record::Buffer& buffer, const Place& place, const Storage& own) {
    // What lies before borrowed memory is not ours to touch.
    const std::int64_t skipped = place.storage->is_borrowed() ? buffer.lead : 0;
    const std::int64_t bytes = buffer.bytes - skipped;
    if (bytes == 0) return;
    std::byte* const outer = place.address() + skipped;
    std::byte* const inner = static_cast<std::byte*>(own.data()) + skipped;
    arrays_.push_back({way_ == Way::in ? inner : outer, bytes, way_ == Way::in ? outer : inner, bytes});
  }

  void run(Device device) const {
    if (!arrays_.empty()) launch(device, kernels::CopyMany{arrays_});
  }

 private:
  Way way_;
  std::vector<kernels::CopyMany::Array> arrays_;
};

/// The sum of the bytes of each buffer's operands in `steps`.
std::vector<std::int64_t> traffic_of(const std::vector<Trace::Step>& steps, std::size_t buffer_count) {
  std::vector<std::int64_t> bytes(buffer_count);
  for (const Trace::Step& step : steps) {
    step.for_each_value([&](const Trace::Value& value) { bytes[value.buffer] += value.bytes(); });
  }
  return bytes;
}

}  // namespace

Ports::Ports(const Record& record, const Binding& first, const Trace& trace, Arena& arena)
    : device_(trace.device),
      arena_(arena),
      capture_cost_(cost_of_a_graph + (std::ssize(trace.steps) * cost_of_capturing_a_step)) {
  const std::vector<std::int64_t> in_graph = traffic_of(trace.steps, trace.buffers.size());
  const std::vector<std::int64_t> in_prologue = traffic_of(trace.prologue, trace.buffers.size());
  std::map<std::int64_t, std::size_t> results_of_size;
  for (std::size_t b = 0; b < record.buffers.size(); ++b) {
    const Record::Buffer& buffer = record.buffers[b];
    if (buffer.role == Record::Role::temporary) continue;
    Port& port =
        ports_.emplace_back(Port{b, buffer, trace.buffers[b].storage.get(), in_graph[b] > 0, in_prologue[b] > 0});
    if (!buffer.is_input()) port.nth = results_of_size[buffer.bytes]++;
    port.is_sparse = buffer.is_input() && buffer.bytes > (1 << 20) + (4 * in_graph[b]);
    // An input that only this call holds, such as a constant that the function made, will not come again.
    const std::shared_ptr<Storage>& storage = first.places[b].storage;
    const bool is_passing = buffer.role == Record::Role::argument ||
                            (buffer.is_input() && storage.use_count() == 1 && storage->is_sole_owner());
    port.copies = is_passing && port.in_graph && !port.is_sparse;
  }
}

bool Ports::Port::must_move_for(const Place& place) const {
  if (copies || !in_graph || address == nullptr) return false;
  if (!place.storage->is_pending()) return place.address() != address;
  return own == nullptr || own->memory.use_count() > 1 || own->memory->data() != address;
}

// The call's own changes were counted as they were recorded.
void Ports::Port::note_content(const Place& place) {
  const Storage& storage = *place.storage;
  const Content found{storage.serial, place.start, storage.version - buffer.changes};
  if (found != left || storage.is_exposed || buffer.role == Record::Role::argument) ++shown->version;
  left = {};
}

bool Ports::settle(std::span<const Place> places) {
  ++calls_in_place_;
  std::vector<Port*> moved;
  std::int64_t cost = 0;
  for (Port& port : ports_) {
    if (!port.must_move_for(places[port.number])) continue;
    moved.push_back(&port);
    cost += cost_of_a_copy + port.buffer.bytes;
  }
  if (moved.empty()) return false;
  for (Port* const port : moved) {
    port->copies = !port->is_sparse && cost < capture_cost_ / calls_in_place_;
    port->own.reset();
  }
  calls_in_place_ = 0;
  return true;
}

void Ports::connect(std::span<const Place> places) {
  Copies copies{Copies::Way::in};
  for (Port& port : ports_) {
    const Place& place = places[port.number];
    if (place.storage == nullptr) {
      if (port.buffer.is_input()) continue;
      port.shown->point_at(dropped_.emplace_back(allocate(port.buffer.bytes, device_))->data());
      continue;
    }
    const bool uses_own = port.copies || place.storage->is_pending();
    if (uses_own && port.own == nullptr) {
      // A small result, such as a loss, is often kept while another program runs.
      const bool is_shared = !port.copies && port.buffer.bytes >= 1 << 12;
      port.own = is_shared ? arena_.lend(port.buffer.bytes, port.nth, device_)
                           : std::make_shared<Loan>(Loan{allocate(port.buffer.bytes, device_)});
    }
    port.shown->point_at(uses_own ? port.own->memory->data() : place.address());
    port.address = port.shown->data();
    if (port.in_prologue) port.note_content(place);
    if (port.copies && port.buffer.is_input()) copies.add(port.buffer, place, *port.own->memory);
  }
  copies.run(device_);
}

void Ports::deliver(std::span<const Place> places) {
  dropped_.clear();
  Copies copies{Copies::Way::out};
  for (Port& port : ports_) {
    const Place& place = places[port.number];
    if (place.storage == nullptr) continue;
    Storage& storage = *place.storage;
    if (storage.is_pending()) port.copies ? storage.allocate() : storage.lodge_in(port.own->memory);
    if (port.copies && port.buffer.changes > 0) copies.add(port.buffer, place, *port.own->memory);
    if (port.in_prologue) port.left = {storage.serial, place.start, storage.version};
  }
  copies.run(device_);
}

bool Ports::can_repeat_with(std::span<const Place> places) const {
  return std::ranges::all_of(ports_, [&](const Port& port) {
    // The prologue has made all that it makes of an argument.
    const bool is_kept = port.copies || (!port.in_graph && port.buffer.role == Record::Role::argument);
    return places[port.number].storage != nullptr || !port.buffer.is_input() || is_kept;
  });
}

}  // namespace autograd::detail
