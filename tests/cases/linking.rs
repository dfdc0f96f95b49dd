//! Modules of several inputs, launches with attributes, and both by other libraries.

use crate::harness::{assert_error, Folder, Loaded, MIB};
use crate::RAGGED;
use cuheap::support::Backend;
use cuheap::sys::{CUfunction, CUlaunchConfig, CUresult, CUstream};
use cuheap::{internals, DevicePtr, Heap, Kernel, Module, Stream};
use std::ptr::null_mut;

cases! {
    Nothing: [
        a_guard_orders_a_foreign_launch_with_packs,
        a_cluster_must_divide_the_grid,
        whole_programs_and_other_inputs_are_refused_by_their_place,
    ],
    GpuAndNvcc: [
        inputs_of_every_kind_call_each_other,
        a_kernel_launches_a_kernel_that_allocates,
        whole_programs_of_every_kind_are_refused,
        a_cooperative_grid_can_wait_for_itself,
        a_cluster_has_the_size_that_was_asked_for,
    ],
}

const MAKER: &str = "__device__ int *make(int n) { int *a = new int[1]; *a = n; return a; }";
const CALLER: &str = r#"__device__ int *make(int);
extern "C" __global__ void fill(int **rows) { rows[threadIdx.x] = make(threadIdx.x); }"#;

fn nvcc(flags: &str, source: &str) -> Vec<u8> {
    let (folder, flags) = (Folder::new(), format!("-arch=native {flags}"));
    std::fs::read(folder.compile("nvcc", &flags, folder.write("kernel.cu", source), "out")).unwrap()
}

fn load_all(heap: &Heap, inputs: &[&[u8]]) -> cuheap::Result<Module> {
    // SAFETY: each binary is nvcc's, or is refused before the driver sees it.
    unsafe { heap.load_all(inputs) }
}

fn new_heap(backend: &Backend) -> Heap {
    Heap::new(&backend.context.stream().unwrap(), MIB).unwrap()
}

/// What a kernel `(int **rows)` leaves in a row for each thread.
fn values_of(heap: &Heap, kernel: &Kernel, grid: u32, block: u32) -> Vec<i32> {
    let column = heap.stream().zeroed::<DevicePtr>((grid * block) as usize).unwrap();
    // SAFETY: each thread stores one pointer.
    unsafe { kernel.launch(heap.stream(), grid, block, &[&column]) }.unwrap();
    heap.drain_rows(column.column(0)).unwrap().values().into()
}

/// As another library would, with only the driver.
fn launch_ragged(stream: &Stream, kernel: &Kernel, mut column: DevicePtr, mut count: u32) {
    let (api, context) = (internals::api(stream.context()), stream.context().as_raw());
    let (grid, block, stream) = ([1; 3], [count, 1, 1], CUstream(stream.as_raw()));
    let config =
        CUlaunchConfig { grid, block, shared_bytes: 0, stream, attributes: null_mut(), count: 0 };
    let mut values = [(&raw mut column).cast(), (&raw mut count).cast()];
    // SAFETY: the handles are alive, and those are the kernel's parameters.
    let results = unsafe {
        [
            (api.cuCtxPushCurrent_v2)(cuheap::sys::CUcontext(context)),
            (api.cuLaunchKernelEx)(
                &config,
                CUfunction(kernel.as_raw()),
                values.as_mut_ptr(),
                null_mut(),
            ),
            (api.cuCtxPopCurrent_v2)(&mut cuheap::sys::CUcontext(null_mut())),
        ]
    };
    assert!(results == [CUresult::SUCCESS; 3]);
}

fn a_guard_orders_a_foreign_launch_with_packs(backend: &Backend) {
    let (it, other) = (Loaded::new(backend, &RAGGED, MIB), backend.context.stream().unwrap());
    let (kernel, column) =
        (it.module.kernel("ragged").unwrap(), it.stream.zeroed::<DevicePtr>(2).unwrap());
    for _ in 0..3 {
        let guard = it.heap.order_launch(&other, "ragged").unwrap();
        launch_ragged(&other, &kernel, column.address(), 2);
        assert_error(it.heap.stats(), &["launch guard"]);
        drop(guard);
        assert_eq!(it.heap.drain_rows::<i32>(column.column(0)).unwrap().values(), [900, 901, 911]);
    }
    assert_eq!(it.live_blocks(), 0);
}

fn a_cluster_must_divide_the_grid(backend: &Backend) {
    let it = Loaded::new(backend, &RAGGED, MIB);
    for size in [0, 2] {
        let kernel = it.module.kernel("ragged").unwrap().with_cluster(size);
        // SAFETY: with a count of zero it touches nothing.
        let launched = unsafe { kernel.launch(&it.stream, 3, 1, &[&DevicePtr::NULL, &0_u32]) };
        assert_error(launched, &["does not divide"]);
    }
}

fn whole_programs_and_other_inputs_are_refused_by_their_place(backend: &Backend) {
    let (heap, ptx) = (new_heap(backend), RAGGED.ptx.as_bytes());
    let elf = |kind: [u8; 4]| [&b"\x7fELF"[..], &[0; 12], &kind].concat();
    for binary in [elf([2, 0, 190, 0]), elf([1, 0, 62, 0]), b"!<arch>\n".into()] {
        assert_error(load_all(&heap, &[ptx, &binary]), &["input 2", "cuobjdump -xptx all"]);
    }
    assert_error(load_all(&heap, &[b"int x;", ptx]), &["input 1", "not PTX"]);
    assert_error(load_all(&heap, &[]), &["at least one"]);
}

fn inputs_of_every_kind_call_each_other(backend: &Backend) {
    let heap = new_heap(backend);
    let [ptx, cubin, fatbin, object] =
        ["-ptx", "-cubin", "-fatbin", "-c"].map(|kind| format!("-rdc=true {kind}"));
    for (caller, maker) in [(&ptx, &ptx), (&ptx, &cubin), (&object, &fatbin)] {
        let module = load_all(&heap, &[&nvcc(caller, CALLER), &nvcc(maker, MAKER)]).unwrap();
        assert_eq!(values_of(&heap, &module.kernel("fill").unwrap(), 1, 3), [0, 1, 2]);
        assert_error(module.kernel("other"), &["other"]);
    }
}

fn a_kernel_launches_a_kernel_that_allocates(backend: &Backend) {
    let parent =
        "__global__ void start(int **rows) { if (threadIdx.x == 0) fill<<<1, 3>>>(rows); }";
    let ptx = nvcc("-rdc=true -ptx", &format!("{MAKER}\n{CALLER}\n{parent}"));
    let path = std::env::var_os("PATH").unwrap();
    let nvcc =
        std::env::split_paths(&path).find_map(|it| it.join("nvcc").canonicalize().ok()).unwrap();
    let read = |folder| std::fs::read(nvcc.with_file_name(folder).join("libcudadevrt.a")).ok();
    let (heap, runtime) =
        (new_heap(backend), ["../lib64", "../lib"].into_iter().find_map(read).unwrap());
    let start = load_all(&heap, &[&ptx, &runtime]).unwrap().kernel("start").unwrap();
    assert_eq!(values_of(&heap, &start, 1, 3), [0, 1, 2]);
}

fn whole_programs_of_every_kind_are_refused(backend: &Backend) {
    for kind in ["-cubin", "-fatbin", "-c"] {
        let binary = nvcc(kind, &format!("{MAKER}\n{CALLER}"));
        assert_error(load_all(&new_heap(backend), &[&binary]), &["cuobjdump -xptx all"]);
    }
}

/// A kernel in which each thread block does `body`, which sets `value`, and leaves that in a row.
fn kernel_with(heap: &Heap, body: &str) -> Kernel {
    let source = format!(
        "#include <cooperative_groups.h>
         namespace cg = cooperative_groups;
         __global__ void fill(int **rows) {{
           int *const own = rows[blockIdx.x] = new int(blockIdx.x), value;
           {body}
           *own = value;
         }}"
    );
    heap.load(nvcc("-ptx", &source)).unwrap().kernel("fill").unwrap()
}

fn a_cooperative_grid_can_wait_for_itself(backend: &Backend) {
    let heap = new_heap(backend);
    let body = "cg::this_grid().sync(); value = *rows[(blockIdx.x + 1) % gridDim.x]; cg::this_grid().sync();";
    assert_eq!(values_of(&heap, &kernel_with(&heap, body).cooperative(), 4, 1), [1, 2, 3, 0]);
}

/// It needs compute capability 9.0.
fn a_cluster_has_the_size_that_was_asked_for(backend: &Backend) {
    let heap = new_heap(backend);
    let kernel = kernel_with(&heap, "value = cg::this_cluster().block_rank();").with_cluster(2);
    assert_eq!(values_of(&heap, &kernel, 4, 1), [0, 1, 0, 1]);
}
