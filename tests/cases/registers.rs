//! What the allocator takes of a kernel's registers and stack. The toolkit's compiler and linker
//! stand in for the driver's where there is no GPU.

use crate::harness::{text, Folder, Loaded, MIB};
use crate::{INLINED, LANGUAGE};
use cuheap::internals::link_inputs;
use cuheap::support::{source, Backend, Source};
use cuheap::DevicePtr;
use std::process::Command;

cases! {
    Nvcc: [
        small_kernels_have_the_fast_paths_inlined_in_few_registers,
        a_call_costs_no_more_registers_than_the_built_in_heap,
        the_lowest_register_limit_still_links,
        every_kind_of_module_links_with_the_fast_paths,
        the_stack_is_what_the_manual_says,
    ],
    Gpu: [demanding_kernels_launch_with_1024_threads],
    GpuAndNvcc: [
        a_recursive_debug_build_fits_the_default_stack,
        a_standalone_kernel_launches_with_1024_threads,
    ],
}

static DEMANDING: Source = source!("tests/kernels", "demanding");
const DEMANDING_SOURCE: &str = include_str!("../kernels/demanding.cu");
const BOUNDS: &str = ".maxntid 1024, 1, 1\n.minnctapersm 2";
const MANUAL: &str = include_str!("../../docs/kernels.md");
const ALLOCATING_REGISTERS: u32 = 40;
const STACK_BYTES: u32 = 704;

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", text(&output));
    text(&output)
}

fn nvcc(flags: &str) -> String {
    let folder = Folder::new();
    let source = folder.write("demanding.cu", DEMANDING_SOURCE);
    std::fs::read_to_string(folder.compile("nvcc", flags, source, "out")).unwrap()
}

/// A module as `Heap::load` links it.
struct Linked {
    text: String,
    log: String,
}

impl Linked {
    fn new(ptx: &str, inlines: bool) -> Self {
        let (folder, inputs) = (Folder::new(), link_inputs(ptx.as_bytes(), inlines).unwrap());
        let mut link = Command::new("nvlink");
        link.args(["-v", "-arch=sm_90", "-o"]).arg(folder.write("linked", ""));
        for (index, (text, registers)) in inputs.iter().enumerate() {
            let limit = registers.map_or(String::new(), |count| format!("-maxrregcount={count}"));
            let source = folder.write("input.ptx", &text[..text.len() - 1]);
            let flags = format!("-c -arch=sm_90 {limit}");
            link.arg(folder.compile("ptxas", &flags, source, &format!("{index}.cubin")));
        }
        Self { text: String::from_utf8_lossy(&inputs[0].0).into(), log: run(&mut link) }
    }

    /// The number before `unit` in the linker's report on a kernel.
    fn uses(&self, kernel: &str, unit: &str) -> u32 {
        let (_, report) = self.log.split_once(&format!("properties for '{kernel}'")).unwrap();
        report.split_once(unit).unwrap().0.split_whitespace().last().unwrap().parse().unwrap()
    }

    /// Whether a kernel still calls one of the heap's functions.
    fn calls_heap(&self, kernel: &str) -> bool {
        let (_, rest) = self.text.split_once(&format!(".entry {kernel}(")).unwrap();
        let body = rest.split("\n}").next().unwrap();
        body.split_whitespace().any(|word| word.ends_with("malloc,") || word == "free,")
    }
}

fn small_kernels_have_the_fast_paths_inlined_in_few_registers(_: &Backend) {
    assert!(
        MANUAL.contains(&format!("only allocates takes about {ALLOCATING_REGISTERS} registers"))
    );
    for ptx in [DEMANDING.ptx.into(), nvcc("-ptx -arch=sm_90 -lineinfo")] {
        let (inlined, called) = (Linked::new(&ptx, true), Linked::new(&ptx, false));
        for (kernel, most) in [("allocate", ALLOCATING_REGISTERS), ("release", 32), ("bounded", 32)]
        {
            assert!(called.calls_heap(kernel) && !inlined.calls_heap(kernel), "{kernel}");
            let registers = inlined.uses(kernel, "registers");
            assert!(registers <= most, "{kernel} takes {registers}");
        }
    }
}

fn a_call_costs_no_more_registers_than_the_built_in_heap(_: &Backend) {
    let registers = Linked::new(DEMANDING.ptx, false).uses("keep_44", "registers");
    assert!(registers <= 64, "{registers}");
}

fn the_lowest_register_limit_still_links(_: &Backend) {
    assert!(DEMANDING.ptx.contains(BOUNDS));
    let linked = Linked::new(&DEMANDING.ptx.replace(BOUNDS, ".maxnreg 24"), true);
    assert_eq!(linked.uses("bounded", "registers"), 24);
}

fn every_kind_of_module_links_with_the_fast_paths(_: &Backend) {
    let oldest = DEMANDING.ptx.replace(".version 8.0", ".version 6.3");
    let kernels = DEMANDING.ptx.split_once(".address_size 64").unwrap().1;
    let beside_header = format!("{}{kernels}", INLINED.ptx);
    for ptx in [&oldest, &beside_header, &DEMANDING.ptx.replace('\n', "\r\n"), LANGUAGE.ptx] {
        assert!(Linked::new(ptx, true).text.contains("%cuheap_operand0"));
    }
}

fn the_stack_is_what_the_manual_says(_: &Backend) {
    assert!(MANUAL.contains(&format!("at most {STACK_BYTES} bytes of stack")));
    for ptx in [DEMANDING.ptx.into(), nvcc("-ptx -G")] {
        let linked = Linked::new(&ptx, true);
        for kernel in ["allocate", "release"] {
            let bytes = linked.uses(kernel, "stack");
            assert!((1..=STACK_BYTES).contains(&bytes), "{kernel} takes {bytes}");
        }
    }
}

fn demanding_kernels_launch_with_1024_threads(backend: &Backend) {
    let mut it = Loaded::new(backend, &DEMANDING, 8 * MIB);
    let expected = Vec::from_iter(100..144_i32);
    let values = it.stream.upload(&expected).unwrap();
    for ptx in [DEMANDING.ptx.to_string(), DEMANDING.ptx.replace(BOUNDS, ".maxnreg 24")] {
        it.module = it.heap.load(ptx).unwrap();
        let blocks = it.stream.zeroed::<DevicePtr>(1024).unwrap();
        for live in [24, 36, 44] {
            it.launch(&format!("keep_{live}"), 1, 1024, &[&values, &blocks]);
            let rows = it.heap.drain_rows::<i32>(blocks.column(0)).unwrap();
            assert!((0..1024).all(|row| rows.get(row) == Some(&expected[..live])), "{live}");
        }
        it.launch("allocate", 1, 1024, &[&blocks, &16_u64]);
        it.launch("bounded", 1, 1024, &[&blocks, &40_u64]);
        assert_eq!(it.live_blocks(), 1024);
        assert!(blocks.to_vec().unwrap().iter().all(|block| block.0 != 0 && block.0 % 64 == 0));
        it.launch("release", 1, 1024, &[&blocks]);
        assert_eq!(it.live_blocks(), 0);
    }
}

fn a_recursive_debug_build_fits_the_default_stack(backend: &Backend) {
    let mut it = Loaded::new(backend, &DEMANDING, 8 * MIB);
    it.module = it.heap.load(nvcc("-ptx -G")).unwrap();
    let roots = it.stream.zeroed::<DevicePtr>(32).unwrap();
    let nodes = it.stream.zeroed::<i32>(32).unwrap();
    it.launch("grow_trees", 1, 32, &[&roots, &4_i32]);
    assert_eq!(it.live_blocks(), 32 * 15);
    it.launch("fell_trees", 1, 32, &[&roots, &nodes]);
    assert_eq!((nodes.to_vec().unwrap(), it.live_blocks()), (vec![15; 32], 0));
}

/// `scripts/check-nvrtc` counts the registers that NVRTC gives such a kernel.
fn a_standalone_kernel_launches_with_1024_threads(backend: &Backend) {
    const SOURCE: &str = "#include <cuheap/standalone.cuh>
        __global__ void replace(cuheap::Heap heap, void **blocks, unsigned size) {
          heap.free(blocks[threadIdx.x]);
          blocks[threadIdx.x] = heap.malloc(size);
        }
        __global__ void __launch_bounds__(1024) add(cuheap::Heap heap, void **blocks) {
          blocks[threadIdx.x] = heap.malloc(8);
        }";
    let (mut it, folder) = (Loaded::new(backend, &DEMANDING, 8 * MIB), Folder::new());
    let flags = format!("-ptx -std=c++17 -arch=sm_75 -I{}", cuheap::INCLUDE_DIR);
    let ptx = folder.compile("nvcc", &flags, folder.write("standalone.cu", SOURCE), "out");
    it.module = it.heap.load(std::fs::read(ptx).unwrap()).unwrap();
    let blocks = it.stream.zeroed::<DevicePtr>(1024).unwrap();
    for size in [16, 1000_u32] {
        it.launch("replace", 1, 1024, &[&it.heap, &blocks, &size]);
        assert_eq!(it.live_blocks(), 1024);
        assert_eq!(it.heap.stats().unwrap().live_bytes, 1024 * u64::from(size));
    }
    it.launch("add", 1, 1024, &[&it.heap, &blocks]);
    assert_eq!(it.live_blocks(), 2048);
}
