#include "device.cuh"
#include "kernels/index.hpp"

namespace kernels {
namespace {

/// Copies slices of `words` words each, whatever their element type.
template <class Word>
__global__ void __launch_bounds__(block_size)
    index_select(const __grid_constant__ IndexSelect args, std::int64_t words, IndexFault* fault) {
  const Selection& selection = args.selection;
  for (std::int64_t i = first_item(); i < selection.outer * selection.count * words; i += item_step()) {
    const std::int64_t slice = i / words;
    const std::int64_t index = selection.indices[selection.per_element ? i : slice % selection.count];
    Word word{};
    if (selection.holds(index)) {
      const std::int64_t source = (slice / selection.count * selection.length) + index;
      word = static_cast<const Word*>(args.table)[(source * words) + (i % words)];
    } else {
      report(fault, selection.source, index, selection.length);
    }
    static_cast<Word*>(args.slices)[i] = word;
  }
}

template <class Word>
bool try_words(const IndexSelect& args, const Queue& queue) {
  constexpr std::int64_t size = sizeof(Word);
  const Selection& selection = args.selection;
  const std::int64_t bytes = selection.inner * size_of(selection.type);
  if (selection.per_element && size != size_of(selection.type)) return false;
  if (bytes % size != 0 || !is_aligned(args.table, size) || !is_aligned(args.slices, size)) return false;
  start("index_select", index_select<Word>, blocks_for(selection.outer * selection.count * (bytes / size)), block_size,
        queue, args, bytes / size, queue.fault);
  return true;
}

__global__ void __launch_bounds__(block_size) scatter(const __grid_constant__ Scatter args, IndexFault* fault) {
  const Selection& selection = args.selection;
  for (std::int64_t i = first_item(); i < selection.outer * selection.count * selection.inner; i += item_step()) {
    const std::int64_t slice = i / selection.inner;
    const std::int64_t inner = i % selection.inner;
    const std::int64_t outer = slice / selection.count;
    const std::int64_t rank = slice % selection.count;
    std::int64_t index = 0;
    dispatch(selection.type, [&]<class T>(T) { index = args.apply<T>(outer, rank, inner); });
    if (!selection.holds(index)) report(fault, selection.source, index, selection.length);
  }
}

__global__ void __launch_bounds__(block_size) iota(const __grid_constant__ Iota args) {
  for (std::int64_t i = first_item(); i < args.count; i += item_step()) args.output[i] = i;
}

}  // namespace

void launch(const IndexSelect& args, const Queue& queue) {
  if (try_words<uint4>(args, queue) || try_words<std::uint64_t>(args, queue) || try_words<std::uint32_t>(args, queue) ||
      try_words<std::uint16_t>(args, queue)) {
    return;
  }
  try_words<std::uint8_t>(args, queue);
}

void launch(const Scatter& args, const Queue& queue) {
  const Selection& selection = args.selection;
  start("scatter", scatter, blocks_for(selection.outer * selection.count * selection.inner), block_size, queue, args,
        queue.fault);
}

void launch(const Iota& args, const Queue& queue) {
  start("arange", iota, blocks_for(args.count), block_size, queue, args);
}

}  // namespace kernels
