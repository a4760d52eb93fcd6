#include "compile/recorder.hpp"

#include "autograd/detail/traced_flag.hpp"

namespace autograd::detail {
namespace {

thread_local Recorder* current = nullptr;

std::uint64_t serial_of(const Tensor& tensor) { return tensor.defined() ? tensor.impl()->serial : 0; }

}  // namespace

Recorder::Recorder() { current = this; }

Recorder::~Recorder() {
  current = nullptr;
  for (; !undos_.empty(); undos_.pop_back()) undos_.back()();
}

Recorder* Recorder::active() noexcept { return current; }

Tensor Recorder::declare(Layout layout) {
  auto storage = std::make_shared<Storage>(layout.numel() * element_size(layout.dtype), layout.device);
  buffer_of_storage_[storage->serial] = trace_.buffers.size();
  declared_.emplace_back(trace_.buffers.size(), storage);
  trace_.buffers.push_back({storage->bytes(), nullptr});
  return make_tensor(std::move(storage), std::move(layout));
}

Trace::Value Recorder::value_of(const Tensor& tensor) {
  const std::shared_ptr<Storage>& storage = tensor.impl()->storage;
  if (!buffer_of_storage_.contains(storage->serial)) {
    require_memory("compile", tensor);
    buffer_of_storage_[storage->serial] = trace_.buffers.size();
    trace_.buffers.push_back({storage->bytes(), storage});
  }
  return {buffer_of_storage_[storage->serial], layout_of(tensor)};
}

void Recorder::add(std::shared_ptr<const Op> op, TensorSpan inputs, TensorSpan outputs) {
  if (trace_.steps.empty()) trace_.device = outputs[0].device();
  Trace::Step step{std::move(op)};
  const auto note = [&](const Tensor& tensor) {
    require<Error>(tensor.device() == trace_.device, step.op->name(),
                   "a compiled step runs on one device, but this one uses both {} and {}; move tensors outside it",
                   trace_.device, tensor.device());
    return value_of(tensor);
  };
  for (const Tensor& input : inputs) step.inputs.push_back(note(input));
  for (const Tensor& output : outputs) step.outputs.push_back(note(output));
  trace_.steps.push_back(std::move(step));
}

void Recorder::mark_argument(const Tensor& tensor) {
  const std::size_t buffer = value_of(tensor).buffer;
  trace_.buffers[buffer].is_argument = true;
  watched_.insert(serial_of(tensor));
}

void Recorder::watch(const Tensor& tensor) {
  if (!is_older(tensor) || !watched_.insert(serial_of(tensor)).second) return;
  effects_.captures.emplace_back(
      [weak = std::weak_ptr{tensor.impl()}, storage = storage_of(tensor).serial, trains = tensor.requires_grad()] {
        const auto impl = weak.lock();
        return impl != nullptr && impl->storage->serial == storage && impl->requires_grad == trains;
      });
}

void Recorder::read(const void* key, std::function<bool()> guard) {
  if (known_keys_.insert(key).second) effects_.guards.push_back(std::move(guard));
}

void Recorder::write(const void* key, std::function<void()> redo, std::function<void()> undo) {
  if (const auto earlier = write_of_key_.find(key); earlier != write_of_key_.end()) {
    effects_.writes[earlier->second] = std::move(redo);
    return;
  }
  if (key != nullptr) write_of_key_[key] = effects_.writes.size();
  known_keys_.insert(key);
  effects_.writes.push_back(std::move(redo));
  undos_.push_back(std::move(undo));
}

void Recorder::read_grad(const Tensor& tensor) {
  if (!is_older(tensor)) return;
  read(tensor.impl().get(), [weak = std::weak_ptr{tensor.impl()}, grad = serial_of(tensor.impl()->grad)] {
    const auto impl = weak.lock();
    return impl != nullptr && serial_of(impl->grad) == grad;
  });
}

void Recorder::write_grad(const Tensor& tensor, const Tensor& grad) {
  if (!is_older(tensor)) return;
  const auto assign = [&](const Tensor& value) {
    return [weak = std::weak_ptr{tensor.impl()}, value] {
      if (const auto impl = weak.lock()) impl->grad = value;
    };
  };
  write(tensor.impl().get(), assign(grad), assign(tensor.impl()->grad));
}

std::pair<Trace, HostEffects> Recorder::finish() {
  current = nullptr;
  for (const auto& [buffer, weak] : declared_) {
    if (auto storage = weak.lock()) {
      storage->allocate();
      trace_.buffers[buffer].storage = std::move(storage);
    }
  }
  return {std::move(trace_), std::move(effects_)};
}

Untraced::Untraced() noexcept : suspended_(std::exchange(current, nullptr)) {}
Untraced::~Untraced() { current = suspended_; }

void forbid_while_tracing(std::string_view op) {
  require<Error>(current == nullptr, op,
                 "a tensor cannot be read on the host inside compile(): the step is being traced, so its values do not "
                 "exist yet, and a replay would not read them again. Return the tensor and read it outside");
}

void require_memory(std::string_view op, const Tensor& tensor) {
  require<Error>(!storage_of(tensor).is_pending(), op,
                 "the tensor has no values: it was made inside a compiled step whose trace did not finish");
}

bool TracedFlag::get() const {
  if (current != nullptr) current->read(value_.get(), [flag = value_, seen = *value_] { return *flag == seen; });
  return *value_;
}

void TracedFlag::set(bool value) {
  const auto assign = [&](bool to) { return [flag = value_, to] { *flag = to; }; };
  if (current != nullptr) current->write(value_.get(), assign(value), assign(*value_));
  *value_ = value;
}

}  // namespace autograd::detail
