//! The simulator is strict, so that what passes on it means something.

use crate::harness::{assert_error, Folder, Loaded, MIB};
use crate::RAGGED;
use cuheap::support::Backend;
use cuheap::{internals, DevicePtr, Error};
use cuheap_model::Model;

cases! {
    Simulator: [
        a_seed_fixes_the_order_of_threads,
        work_runs_only_when_something_waits_for_it,
        new_memory_is_poisoned_and_copies_are_bounded,
        a_kernel_that_cannot_finish_fails_its_launch,
        a_missing_heap_is_noticed_before_it_is_touched,
        ptx_and_host_code_are_refused_with_advice,
        what_it_lacks_is_named,
        one_thread_of_a_group_is_invoked,
    ],
}

fn compile(source: &str) -> cuheap::Result<String> {
    // SAFETY: these sources have no static initialisers.
    unsafe { cuheap::sim::compile(Folder::new().write("kernel.cu", source)) }
}

fn a_seed_fixes_the_order_of_threads(_: &Backend) {
    let [first, again, other] = [1, 1, 2].map(|seed| {
        let mut model = Model::new(&Backend::simulated(seed).unwrap(), MIB);
        let (arena, _) = internals::arena(&model.heap);
        Vec::from_iter(model.allocate([64; 500]).iter().map(|block| block.0 - arena.0))
    });
    assert!(first == again && first != other);
}

fn work_runs_only_when_something_waits_for_it(backend: &Backend) {
    let (it, side) = (Loaded::new(backend, &RAGGED, MIB), backend.context.stream().unwrap());
    let column = side.zeroed::<DevicePtr>(1).unwrap();
    it.launch("ragged", 1, 1, &[&column, &1_u32]);
    assert!(column.to_vec().unwrap()[0].is_null());
    side.enqueue_wait(&it.stream.record().unwrap()).unwrap();
    assert!(!column.to_vec().unwrap()[0].is_null());
}

fn new_memory_is_poisoned_and_copies_are_bounded(backend: &Backend) {
    let it = Loaded::new(backend, &RAGGED, MIB);
    let buffer = it.stream.zeroed::<u8>(10).unwrap();
    // SAFETY: the simulator checks each range.
    let read = |address, bytes| unsafe { internals::read_raw(&it.stream, address, bytes) };
    assert_eq!(read(internals::arena(&it.heap).0, 4).unwrap(), [0xa5; 4]);
    assert!(matches!(read(buffer.address(), 11), Err(Error::Driver { code: 1, .. })));
}

fn a_kernel_that_cannot_finish_fails_its_launch(_: &Backend) {
    let image = compile(
        "__device__ int never;
         __global__ void spins() { while (atomicAdd(&never, 0) == 0) {} }
         __global__ void deadlocks() { if (threadIdx.x == 0) __syncwarp(); else __syncthreads(); }
         __device__ int deep(int n) { volatile int pad[99] = {n}; return n < 0 ? 0 : deep(n + 1) + pad[0]; }
         __global__ void overflows() { never = deep(0); }
         __global__ void traps() { __trap(); }",
    );
    for (name, code) in [("spins", 702), ("deadlocks", 702), ("overflows", 700), ("traps", 719)] {
        let mut it = Loaded::new(&Backend::simulated(0).unwrap(), &RAGGED, MIB);
        it.module = it.heap.load(image.as_ref().unwrap()).unwrap();
        it.launch(name, 1, 2, &[]);
        assert_error(it.stream.synchronize(), &[&format!("lost to CUDA error {code}")]);
    }
}

/// The drop-in's layout is all zeros until it is bound, and the fast paths do not test for that.
fn a_missing_heap_is_noticed_before_it_is_touched(_: &Backend) {
    let image = compile(
        "#include <cuheap/standalone.cuh>
         using namespace cuheap::detail;
         __device__ Layout zeros;
         struct Missing { __device__ operator const Layout &() const { return zeros; } };
         __device__ void require_heap(Missing) { __trap(); }
         __global__ void takes(u64 size) { heap_malloc(Missing(), size, 16); }
         __global__ void frees(u64 address) { heap_free(Missing(), reinterpret_cast<void *>(address)); }",
    );
    for (name, threads) in [("takes", 1), ("takes", 32), ("frees", 32)] {
        for value in [0_u64, 16, 100_000, u64::MAX] {
            let mut it = Loaded::new(&Backend::simulated(0).unwrap(), &RAGGED, MIB);
            it.module = it.heap.load(image.as_ref().unwrap()).unwrap();
            it.launch(name, 1, threads, &[&value]);
            assert_error(it.stream.synchronize(), &["lost to CUDA error 719"]);
        }
    }
}

fn ptx_and_host_code_are_refused_with_advice(backend: &Backend) {
    let heap = Loaded::new(backend, &RAGGED, MIB).heap;
    assert_error(heap.load(RAGGED.ptx), &["cannot run PTX", ".cu source"]);
    assert_error(
        heap.load(".version 8.0\n.target cuheap_simulator_99999"),
        &["not compiled by this process"],
    );
    assert_error(
        compile("__global__ void k() {}\nint main() { k<<<1, 1>>>(); }"),
        &["device code only", "kernel.cu:2"],
    );
    assert_error(compile("void undefined(); __global__ void k() { undefined(); }"), &["undefined"]);
}

fn what_it_lacks_is_named(_: &Backend) {
    const GROUPS: &str = "#include <cooperative_groups.h>\nnamespace cg = cooperative_groups;";
    for (head, body, words) in [
        ("#include <cub/cub.cuh>", "", "lacks the header <cub/cub.cuh>"),
        ("#include <cuda/barrier>", "", "lacks the header <cuda/barrier>"),
        ("", "*at = __dp4a(1, 2, 3);", "lacks `__dp4a`"),
        ("", "__half half;", "lacks `__half`"),
        ("#include <cuda/atomic>", "cuda::std::atomic_flag flag;", "lacks `atomic_flag`"),
        (GROUPS, "cg::this_cluster().sync();", "lacks `this_cluster`"),
        (GROUPS, "cg::this_thread_block().barrier_arrive();", "lacks `barrier_arrive`"),
        (GROUPS, "cg::this_grid().sync();", "lacks grid_group::sync"),
        (GROUPS, "cg::tiled_partition<64>(cg::this_thread_block());", "lacks tiles of more"),
        ("", r#"asm("mov.u32 %0, %%laneid;" : "=r"(*at));"#, "lacks inline PTX"),
        ("", r#"asm("ld.u32 %0, [%1];" : "=r"(*at) : "l"(at));"#, "lacks inline PTX"),
        ("", r#"asm volatile("membar.gl;");"#, "lacks inline PTX"),
        // The source's own mistakes are not laid to the simulator.
        ("#include \"custom.h\"", "", "takes device code only"),
        ("", "*at = text;", "takes device code only"),
        ("", "*at = atomic_count;", "takes device code only"),
    ] {
        let source = format!("{head}\n__global__ void k([[maybe_unused]] int *at) {{ {body} }}");
        assert_error(compile(&source), &[words]);
    }
}

/// The oldest toolkit lacks these two, so they cannot be in `toolkit.cu`.
fn one_thread_of_a_group_is_invoked(backend: &Backend) {
    let mut it = Loaded::new(backend, &RAGGED, MIB);
    let image = compile(
        "#include <cooperative_groups.h>
         namespace cg = cooperative_groups;
         __global__ void k(int *out) {
           const auto block = cg::this_thread_block();
           cg::invoke_one(block, [&](int by) { atomicAdd(&out[8], by); }, 5);
           const auto tile = cg::tiled_partition<4>(block);
           out[threadIdx.x] = cg::invoke_one_broadcast(tile, [] { return threadIdx.x + 1; });
         }",
    );
    it.module = it.heap.load(image.unwrap()).unwrap();
    let out = it.stream.zeroed::<i32>(9).unwrap();
    it.launch("k", 1, 8, &[&out]);
    assert_eq!(out.to_vec().unwrap(), [1, 1, 1, 1, 5, 5, 5, 5, 5]);
}
