#include "device.cuh"
#include "kernels/sort.hpp"

namespace kernels {
namespace {

using Item = Argsort::Item;

__global__ void __launch_bounds__(block_size) sort_first_runs(const __grid_constant__ Argsort args, Item* sorted) {
  for (std::int64_t i = first_item(); i < args.rows * args.length; i += item_step()) {
    dispatch(args.type, [&]<class T>(T) { args.place<T>(i, sorted); });
  }
}

__global__ void __launch_bounds__(block_size)
    merge_runs(const __grid_constant__ Argsort args, std::int64_t run, const Item* runs, Item* merged) {
  for (std::int64_t i = first_item(); i < args.rows * args.length; i += item_step()) args.merge(i, run, runs, merged);
}

__global__ void __launch_bounds__(block_size) search_sorted(const __grid_constant__ SearchSorted args) {
  for (std::int64_t i = first_item(); i < args.rows * args.count; i += item_step()) {
    dispatch(args.type, [&]<class T>(T) { args.search<T>(i); });
  }
}

}  // namespace

void launch(const Argsort& args, const Queue& queue) {
  const std::int64_t count = args.rows * args.length;
  const auto unless_whole = [&](std::int64_t run, Item* items) { return run < args.length ? items : nullptr; };
  start("sort", sort_first_runs, blocks_for(count), block_size, queue, args,
        unless_whole(Argsort::first_run, args.scratch));
  std::int64_t from = 0;
  for (std::int64_t run = Argsort::first_run; run < args.length; run *= 2, from = count - from) {
    start("sort", merge_runs, blocks_for(count), block_size, queue, args, run, args.scratch + from,
          unless_whole(2 * run, args.scratch + (count - from)));
  }
}

void launch(const SearchSorted& args, const Queue& queue) {
  start("searchsorted", search_sorted, blocks_for(args.rows * args.count), block_size, queue, args);
}

}  // namespace kernels
