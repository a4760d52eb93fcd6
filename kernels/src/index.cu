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
    const std::int64_t index = selection.indices[slice % selection.count];
    Word word{};
    if (selection.holds(index)) {
      const std::int64_t source = (slice / selection.count * selection.length) + index;
      word = static_cast<const Word*>(args.table)[(source * words) + (i % words)];
    } else {
      report(fault, IndexFault::index, index, selection.length);
    }
    static_cast<Word*>(args.slices)[i] = word;
  }
}

template <class Word>
bool try_words(const IndexSelect& args, const Queue& queue) {
  constexpr std::int64_t size = sizeof(Word);
  const Selection& selection = args.selection;
  const std::int64_t bytes = selection.inner * size_of(selection.type);
  if (bytes % size != 0 || !is_aligned(args.table, size) || !is_aligned(args.slices, size)) return false;
  start("index_select", index_select<Word>, blocks_for(selection.outer * selection.count * (bytes / size)), block_size,
        queue, args, bytes / size, queue.fault);
  return true;
}

/// Each thread owns one column of the table, and the grid's y deals out its rows. So repeated indices are summed in
/// order and without atomics.
template <class T>
__global__ void __launch_bounds__(block_size) index_add(const __grid_constant__ IndexAdd args) {
  const Selection& selection = args.selection;
  for (std::int64_t i = first_item(); i < selection.outer * selection.inner; i += item_step()) {
    const std::int64_t outer = i / selection.inner;
    const std::int64_t inner = i % selection.inner;
    const T* slices = static_cast<const T*>(args.slices) + (outer * selection.count * selection.inner) + inner;
    T* table = static_cast<T*>(args.table) + (outer * selection.length * selection.inner) + inner;
    for (std::int64_t k = 0; k < selection.count; ++k) {
      const std::int64_t index = selection.indices[k];
      if (!selection.holds(index) || static_cast<unsigned>(index) % gridDim.y != blockIdx.y) continue;
      T& sum = table[index * selection.inner];
      sum = convert<T>(convert<Wide<T>>(sum) + convert<Wide<T>>(slices[k * selection.inner]));
    }
  }
}

}  // namespace

void launch(const IndexSelect& args, const Queue& queue) {
  if (try_words<uint4>(args, queue) || try_words<std::uint32_t>(args, queue)) return;
  try_words<std::uint8_t>(args, queue);
}

void launch(const IndexAdd& args, const Queue& queue) {
  const Selection& selection = args.selection;
  const dim3 grid{blocks_for(selection.outer * selection.inner),
                  static_cast<unsigned>(std::clamp<std::int64_t>(selection.length, 1, 64))};
  dispatch_real(selection.type, [&]<class T>(T) { start("index_add", index_add<T>, grid, block_size, queue, args); });
}

}  // namespace kernels
