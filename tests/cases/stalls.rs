//! Large requests stall nobody. The simulator's clock counts the atomic and warp operations of a launch,
//! so these costs are exact for a seed. It does not see contention for one address, so the benchmark
//! times the same patterns on a GPU.

use crate::harness::{Folder, Loaded, MIB};
use cuheap::support::Backend;
use cuheap::{Argument, DevicePtr, Heap};
use std::sync::LazyLock;

cases! {
    Simulator: [
        refusals_do_not_each_search_the_heap,
        a_lone_hole_in_a_full_heap_is_found_without_a_survey,
        hopeless_requests_do_not_slow_the_others_down,
        aligned_spans_cost_no_more_in_a_larger_crowd,
        a_huge_span_is_taken_and_returned_many_pages_at_a_time,
    ],
}

const KERNELS: &str = "
    using u64 = unsigned long long;
    __device__ unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
    __device__ void note_end(u64 *steps) { atomicMax(steps, u64(clock64())); }

    __global__ void replace(void **blocks, u64 size, u64 align, u64 *steps) {
      free(blocks[thread_index()]);
      blocks[thread_index()] = size == 0 ? nullptr : __nv_aligned_device_malloc(size, align);
      note_end(steps);
    }

    // Each of the first thread blocks has one asker, and the threads of the others churn.
    __global__ void churn(unsigned askers, u64 hopeless, unsigned *finished, u64 *steps) {
      if (blockIdx.x >= askers) {
        for (int round = 0; round < 256; ++round) free(malloc(64));
        note_end(steps);
        atomicAdd(finished, 1);
      } else if (threadIdx.x == 0) {
        while (atomicAdd(finished, 0) < (gridDim.x - askers) * blockDim.x) free(malloc(hopeless));
      }
    }";

const WARP: u32 = 32;
const SPAN: u64 = 40_000;

fn load(backend: &Backend, bytes: u64) -> Loaded {
    static IMAGE: LazyLock<String> = LazyLock::new(|| {
        // SAFETY: the source has no static initialisers.
        unsafe { cuheap::sim::compile(Folder::new().write("stalls.cu", KERNELS)) }.unwrap()
    });
    let stream = backend.context.stream().unwrap();
    let heap = Heap::new(&stream, bytes).unwrap();
    Loaded { module: heap.load(&*IMAGE).unwrap(), stream, heap }
}

fn steps(it: &Loaded, kernel: &str, grid: u32, block: u32, arguments: &[&dyn Argument]) -> u64 {
    let steps = it.stream.zeroed::<u64>(1).unwrap();
    it.launch(kernel, grid, block, &[arguments, &[&steps]].concat());
    steps.to_vec().unwrap()[0]
}

/// The mean cost of `count` aligned requests that are made at once.
fn steps_for_each(it: &Loaded, count: u32, align: u64) -> u64 {
    let blocks = it.stream.zeroed::<DevicePtr>(count as usize).unwrap();
    steps(it, "replace", count / WARP, WARP, &[&blocks, &SPAN, &align]) / u64::from(count)
}

fn refusals_do_not_each_search_the_heap(backend: &Backend) {
    const REQUESTS: u32 = 4096;
    // It takes from 250 to 750 with the order of threads, and a search for each takes over 20,000.
    const MOST_STEPS: u64 = 2000;
    for bytes in [32 * MIB, 1024 * MIB] {
        let it = load(backend, bytes);
        let mean = steps_for_each(&it, REQUESTS, bytes / 256);
        let served = it.live_blocks();
        assert!((230..256).contains(&served), "{served}");
        assert_eq!(it.heap.stats().unwrap().faults.failed_requests, u64::from(REQUESTS) - served);
        assert!(mean < MOST_STEPS, "a request takes {mean} steps on {bytes} bytes");
    }
}

fn a_lone_hole_in_a_full_heap_is_found_without_a_survey(backend: &Backend) {
    const MOST_STEPS: u64 = 400;
    let it = load(backend, MIB);
    let count = it.heap.capacity() / 16;
    let blocks = it.stream.zeroed::<DevicePtr>(count as usize).unwrap();
    steps(&it, "replace", count as u32 / WARP, WARP, &[&blocks, &16u64, &16u64]);
    // A refusal, so that a survey has seen the slabs.
    let refused = it.stream.zeroed::<DevicePtr>(1).unwrap();
    steps(&it, "replace", 1, 1, &[&refused, &16u64, &16u64]);
    let cost = steps(&it, "replace", 1, 1, &[&blocks, &16u64, &16u64]);
    assert_eq!(it.live_blocks(), count);
    assert!(cost < MOST_STEPS, "{cost}");
}

fn hopeless_requests_do_not_slow_the_others_down(backend: &Backend) {
    let [alone, disturbed] = [0, 6_u32].map(|askers| {
        let it = load(backend, 1024 * MIB);
        // With one block live, only a look at the pages shows that the whole capacity cannot be had.
        let obstacle = it.stream.zeroed::<DevicePtr>(1).unwrap();
        steps(&it, "replace", 1, 1, &[&obstacle, &SPAN, &16_u64]);
        let finished = it.stream.zeroed::<u32>(1).unwrap();
        let all =
            steps(&it, "churn", askers + 24, WARP, &[&askers, &it.heap.capacity(), &finished]);
        assert_eq!(it.live_blocks(), 1);
        let faults = it.heap.stats().unwrap().faults;
        assert!(faults.failed_requests >= askers.into());
        assert_eq!(faults.failed_bytes, faults.failed_requests * it.heap.capacity());
        all
    });
    // Surveys back off, so they hold the others up for at most a fifth of the time.
    assert!(disturbed < alone / 4 * 5, "{alone} steps alone, and {disturbed} beside the refusals");
}

fn aligned_spans_cost_no_more_in_a_larger_crowd(backend: &Backend) {
    const ALIGN: u64 = 512 << 10;
    let [few, many] = [1024, 16_384].map(|count| {
        let it = load(backend, u64::from(count) * ALIGN / 4 * 5);
        let mean = steps_for_each(&it, count, ALIGN);
        assert_eq!(it.live_blocks(), count.into());
        mean
    });
    assert!(many < 2 * few, "a request takes {few} steps among 1,024, and {many} among 16,384");
}

fn a_huge_span_is_taken_and_returned_many_pages_at_a_time(backend: &Backend) {
    let (it, size) = (load(backend, 8 << 30), 7_u64 << 30);
    let pages = size / cuheap::internals::arena(&it.heap).1;
    let block = it.stream.zeroed::<DevicePtr>(1).unwrap();
    for size in [size, 0] {
        let taken = steps(&it, "replace", 1, 1, &[&block, &size, &16_u64]);
        assert_eq!(it.heap.stats().unwrap().live_bytes, size);
        assert!(taken < pages / 8, "{taken} steps for {pages} pages");
    }
}
