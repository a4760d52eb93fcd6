#include "core/recorder.hpp"

#include <algorithm>

#include "core/modes.hpp"

namespace autograd::detail {
namespace {

thread_local Recorder* innermost = nullptr;
thread_local bool is_suspended = false;

}  // namespace

Recorder::Recorder(Tape& tape, Runner runner, TensorSpan arguments)
    : runner_(std::move(runner)),
      arguments_(arguments),
      outer_(std::exchange(innermost, this)),
      was_suspended_(std::exchange(is_suspended, false)),
      tape_(tape),
      record_(tape.record_),
      sources_(tape.sources_) {}

Recorder::~Recorder() {
  clear();
  innermost = outer_;
  is_suspended = was_suspended_;
}

Recorder* Recorder::taker_of(TensorSpan inputs, const std::vector<Result>& results) {
  if (!is_recording()) return nullptr;
  const Result& first = results.front();
  const Device device = first.memory == Result::Memory::fresh ? first.layout.device : inputs[0].device();
  return innermost->takes(inputs, device) ? innermost : nullptr;
}

bool Recorder::is_lost(const Tensor& tensor) {
  return storage_of(tensor).is_pending() && (innermost == nullptr || !innermost->has_declared(storage_of(tensor)));
}

bool Recorder::has_declared(const Storage& storage) const {
  return storage.buffer < sources_.size() && sources_[storage.buffer].serial == storage.serial;
}

bool Recorder::is_argument(const Storage& storage) const {
  return std::ranges::any_of(arguments_,
                             [&](const Tensor& given) { return given.defined() && &storage_of(given) == &storage; });
}

bool Recorder::can_wait(const Tensor& input) const {
  const Storage& storage = storage_of(input);
  if (storage.is_pending()) return has_declared(storage);
  // The function's own code may use memory whose address it has, or free it. On a GPU it must first wait for the
  // stream.
  return !storage.is_exposed || is_argument(storage) || (storage.device().is_cuda() && storage.serial < started_);
}

bool Recorder::takes(TensorSpan inputs, Device device) {
  const Device source = inputs.empty() ? device : inputs[0].device();
  const bool is_empty = record_.steps.empty();
  // A record is for one device. What the CPU does meanwhile, or sends to that device, can overtake it.
  if (runner_ != nullptr && !is_empty && source.is_cpu() && record_.device.is_cuda()) {
    is_whole_ = false;
    return false;
  }
  const bool can_take =
      runner_ == nullptr || (source == device && !modes().detect_anomaly &&
                             std::ranges::all_of(inputs, [&](const Tensor& input) { return can_wait(input); }));
  if (!can_take || (!is_empty && (device != record_.device || !record_.settings.are_current()))) interrupt();
  if (can_take && record_.steps.empty()) {
    record_.device = device;
    record_.settings = {};
    record_started_ = next_serial();
  }
  return can_take;
}

Tensor Recorder::declare(Layout layout) {
  auto storage = std::make_shared<Storage>(layout.numel() * element_size(layout.dtype), layout.device);
  storage->buffer = sources_.size();
  sources_.push_back({.declared = storage, .serial = storage->serial});
  record_.buffers.push_back({Record::Role::temporary, storage->bytes()});
  return make_tensor(std::move(storage), std::move(layout));
}

std::size_t Recorder::buffer_of(const Tensor& tensor) {
  const std::shared_ptr<Storage>& storage = tensor.impl()->storage;
  if (storage->is_pending()) return storage->buffer;
  const auto [entry, is_new] = tape_.buffer_of_input_.try_emplace(storage.get(), sources_.size());
  if (is_new) {
    sources_.push_back({.input = storage});
    record_.buffers.push_back({is_argument(*storage) ? Record::Role::argument : Record::Role::captured});
  }
  return entry->second;
}

void Recorder::add_operand(const Tensor& tensor) {
  const Layout& layout = layout_of(tensor);
  const std::size_t buffer = buffer_of(tensor);
  const bool is_empty = layout.numel() == 0;
  record_.operands.push_back({buffer, is_empty ? 0 : layout.offset, layout.shape.size(), layout.dtype});
  record_.dims.insert(record_.dims.end(), layout.shape.begin(), layout.shape.end());
  record_.dims.insert(record_.dims.end(), layout.strides.begin(), layout.strides.end());

  Source& source = sources_[buffer];
  if (source.input == nullptr || is_empty) return;
  std::int64_t last = layout.offset;
  for (std::size_t d = 0; d < layout.shape.size(); ++d) last += (layout.shape[d] - 1) * layout.strides[d];
  source.first = std::min<std::int64_t>(source.first, layout.offset * element_size(layout.dtype));
  source.end = std::max<std::int64_t>(source.end, (last + 1) * element_size(layout.dtype));
}

void Recorder::add(std::shared_ptr<const Op> op, OpEquality equality, TensorSpan inputs, TensorSpan outputs) {
  record_.steps.push_back({std::move(op), equality, inputs.size(), outputs.size()});
  for (const Tensor& input : inputs) add_operand(input);
  for (const Tensor& output : outputs) {
    add_operand(output);
    ++record_.buffers[record_.operands.back().buffer].changes;
  }
}

void Recorder::settle_buffers() {
  std::vector<Place>& places = tape_.binding_.places;
  places.resize(sources_.size());
  for (std::size_t b = 0; b < sources_.size(); ++b) {
    Source& source = sources_[b];
    Record::Buffer& buffer = record_.buffers[b];
    Place& place = places[b];
    place.storage = buffer.is_input() ? std::move(source.input) : source.declared.lock();
    if (!buffer.is_input()) {
      if (place.storage != nullptr) buffer.role = Record::Role::result;
    } else if (source.end > 0) {
      buffer.lead = source.first % buffer_alignment;
      place.start = source.first - buffer.lead;
      buffer.bytes = source.end - place.start;
    }
  }
  for (Record::Operand& operand : record_.operands) {
    const std::int64_t start = places[operand.buffer].start;
    if (start > 0 && operand.offset > 0) operand.offset -= start / element_size(operand.dtype);
  }
}

void Recorder::clear() {
  record_.buffers.clear();
  record_.steps.clear();
  record_.operands.clear();
  record_.dims.clear();
  sources_.clear();
  tape_.binding_.places.clear();
  tape_.buffer_of_input_.clear();
}

void Recorder::flush(const Runner& runner) {
  if (record_.steps.empty() || is_flushing_) return;
  const Untraced untraced;
  const auto finish = [](Recorder* self) {
    self->clear();
    self->is_flushing_ = false;
  };
  const std::unique_ptr<Recorder, decltype(finish)> finisher{this};
  is_flushing_ = true;
  settle_buffers();
  tape_.binding_.numbers = record_.numbers();
  runner(record_, tape_.binding_);
}

void Recorder::interrupt() {
  is_whole_ = false;
  if (runner_ != nullptr) flush(runner_);
}

Trace::Buffer Recorder::buffer(std::size_t number) const {
  const std::shared_ptr<Storage>& input = sources_[number].input;
  return {input != nullptr ? input->bytes() : record_.buffers[number].bytes, input};
}

bool is_recording() noexcept { return innermost != nullptr && !is_suspended; }

bool has_recorded_before(std::uint64_t serial) noexcept {
  return innermost != nullptr && !innermost->record_.steps.empty() && innermost->record_started_ < serial;
}

Untraced::Untraced() noexcept : was_suspended_(std::exchange(is_suspended, true)) {}
Untraced::~Untraced() { is_suspended = was_suspended_; }

Eagerly::Eagerly() {
  if (innermost != nullptr) innermost->interrupt();
}

void repeat_in_replays(std::function<void()> effect) {
  if (is_recording()) innermost->host_effects.push_back(std::move(effect));
}

void require_memory(std::string_view op, const Tensor& tensor) {
  if (!storage_of(tensor).is_pending()) return;
  const Eagerly eagerly;
  require<Error>(
      !storage_of(tensor).is_pending(), op,
      "the tensor has no values: it was made under a MetaGuard and not loaded with `assign`, or the compiled step "
      "that makes it has failed or is still being recorded on another thread");
}

}  // namespace autograd::detail

/// A record that never runs.
struct autograd::MetaGuard::State {
  detail::Eagerly after_earlier_ops;
  detail::Recorder::Tape tape;
  detail::Recorder recorder{tape};
};

autograd::MetaGuard::MetaGuard() : state_(std::make_unique<State>()) {}
autograd::MetaGuard::~MetaGuard() = default;
