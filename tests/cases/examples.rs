//! The example programs, run as a user runs them.

use crate::harness::{example, text, Folder};
use crate::{FAULTS, LANGUAGE};
use cuheap::support::Backend;
use std::process::Command;

cases! {
    Examples: [
        ragged_prints_its_rows_and_their_sum,
        the_backend_can_be_forced,
        own_kernel_dumps_rows_and_counts_leaks,
        own_kernel_fails_with_the_librarys_message,
        own_kernel_can_check_the_heap,
        checkpoint_restores_in_another_process,
        a_checkpoint_that_cannot_be_written_leaves_the_last,
        stress_finds_no_error,
        sizes_take_binary_units,
        every_example_prints_its_error_as_a_message,
    ],
}

const SOURCE: &str = include_str!("../kernels/language.cu");

/// Whether it succeeded, and all that it printed.
fn run(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap();
    (output.status.success(), text(&output))
}

fn own_kernel(ptx: bool, arguments: &str) -> (bool, String) {
    let folder = Folder::new();
    let file = if ptx {
        folder.write("my kernel.ptx", LANGUAGE.ptx)
    } else {
        folder.write("my kernel.cu", SOURCE)
    };
    run(Command::new(example("own_kernel")).arg(file).args(arguments.split(' ')))
}

fn ragged_prints_its_rows_and_their_sum(backend: &Backend) {
    let values = || (0..777_i64).flat_map(|t| (0..=t % 64).map(move |i| t + 900 + 10 * i));
    let (succeeded, printed) = run(Command::new(example("ragged")).args(["--rows", "777"]));
    assert!(
        succeeded
            && printed.starts_with(&format!("backend: {backend}\nrow 0: 900\nrow 1: 901 911\n")),
        "{printed}"
    );
    assert!(printed.ends_with(&format!(
        "rows: 777, values: {}, sum: {}\nlive blocks: 0\n",
        values().count(),
        values().sum::<i64>()
    )));
    assert!(run(Command::new(example("ragged")).args(["--rows", "0"]))
        .1
        .contains("rows: 0, values: 0, sum: 0"));
}

fn the_backend_can_be_forced(_: &Backend) {
    let with = |choice| {
        run(Command::new(example("ragged"))
            .env("CUHEAP_BACKEND", choice)
            .env("CUDA_VISIBLE_DEVICES", ""))
    };
    let (succeeded, printed) = with("gpu");
    assert!(!succeeded && (printed.contains("driver") || printed.contains("no GPU")), "{printed}");
    assert_eq!(
        with("cpu"),
        (false, "error: CUHEAP_BACKEND is `cpu`, and must be `gpu` or `sim`\n".into())
    );
    assert!(with("sim").1.starts_with("backend: sim"));
}

fn own_kernel_dumps_rows_and_counts_leaks(backend: &Backend) {
    let (succeeded, printed) =
        own_kernel(backend.is_gpu(), "three_kinds 4 --block 3 --heap 1M --dump");
    let expected = "row 0: 00ab\nrow 1:\nrow 2: null\nrow 3: 03ab\nrows: 4, null: 1, bytes: 4\nlive bytes: 5\nlive blocks: 1\n";
    assert!(succeeded && printed.ends_with(expected), "{printed}");
}

fn own_kernel_fails_with_the_librarys_message(backend: &Backend) {
    let gpu = backend.is_gpu();
    for (ptx, arguments, part) in [
        (!gpu, "three_kinds 4", if gpu { "nvcc -ptx" } else { ".cu source" }),
        (gpu, "nothing 4", "three_kinds"),
        (gpu, "three_kinds 9000 --heap 65536", "heap ran out of memory"),
        (gpu, "unchecked_rows 1000 --heap 1M", "heap ran out of memory"),
        (gpu, "call_my_malloc 1", "takes 1 arguments"),
    ] {
        let (succeeded, printed) = own_kernel(ptx, arguments);
        assert!(!succeeded && printed.contains(part), "{arguments}: {printed}");
    }
}

fn own_kernel_can_check_the_heap(backend: &Backend) {
    let folder = Folder::new();
    let file = match backend.is_gpu() {
        true => folder.write("faults.ptx", FAULTS.ptx),
        false => folder.write("faults.cu", include_str!("../kernels/faults.cu")),
    };
    let check = |rows| {
        run(Command::new(example("own_kernel")).arg(&file).args(["overrun_rows", rows, "--check"]))
    };
    let (succeeded, printed) = check("2");
    assert!(succeeded && printed.contains("rows: 2, null: 0, bytes: 20"), "{printed}");
    let (succeeded, printed) = check("3");
    assert!(
        !succeeded
            && printed.contains("overrun: a write at offset 10")
            && printed.contains("thread 2"),
        "{printed}"
    );
}

fn checkpoint_restores_in_another_process(_: &Backend) {
    let folder = Folder::new();
    let file = folder.path().join("my graph");
    let checkpoint = |action, more: &[&str]| {
        run(Command::new(example("checkpoint")).arg(action).arg(&file).args(more))
    };
    let saved = checkpoint("save", &["--vertices", "500", "--seed", "7"]);
    assert!(saved.0 && saved.1.contains("\nvertices: 500, edges: "), "{saved:?}");
    assert_eq!(checkpoint("restore", &[]), saved);
    let bytes = std::fs::read(&file).unwrap();
    std::fs::write(&file, &bytes[..bytes.len() / 2]).unwrap();
    let (succeeded, printed) = checkpoint("restore", &[]);
    assert!(
        !succeeded && printed.contains("error: cannot use the image: it is truncated"),
        "{printed}"
    );
}

/// A limit on the size of files stands for a full disk, and without the trap it kills the process.
fn a_checkpoint_that_cannot_be_written_leaves_the_last(_: &Backend) {
    let folder = Folder::new();
    let file = folder.write("graph", "the last one");
    for (trap, words) in [("trap '' XFSZ", "cannot write the image"), (":", "")] {
        let mut saving = Command::new(example("checkpoint"));
        saving.arg("save").arg(&file).args(["--vertices", "40000"]);
        let script = format!("{trap}; ulimit -f 17000; exec \"$0\" \"$@\"");
        let (succeeded, printed) = run(Command::new("sh")
            .args(["-c", &script])
            .arg(saving.get_program())
            .args(saving.get_args()));
        assert!(!succeeded && printed.contains(words), "{printed}");
        assert_eq!(std::fs::read(&file).unwrap(), b"the last one");
    }
}

fn stress_finds_no_error(_: &Backend) {
    [&[][..], &["--check"]].into_iter().for_each(assert_stress_passes);
}

fn assert_stress_passes(more: &[&str]) {
    let (succeeded, printed) =
        run(Command::new(example("stress")).args(["--seconds", "2", "--seed", "7"]).args(more));
    let last = printed.lines().find(|line| line.starts_with("operations: ")).unwrap_or_default();
    assert!(
        succeeded
            && printed.contains("seed: 7")
            && last.ends_with(", errors: 0")
            && !last.starts_with("operations: 0"),
        "{printed}"
    );
}

fn sizes_take_binary_units(_: &Backend) {
    let stress =
        |size| run(Command::new(example("stress")).args(["--seconds", "0", "--heap", size]));
    for size in ["4194304", "4194304b", "4096k", "4M", "4mb", "4 MiB"] {
        let (succeeded, printed) = stress(size);
        assert!(succeeded && printed.contains("heaps of 4194304 bytes"), "{size}: {printed}");
    }
    for size in ["M", "7x", "1,5G", "99999999999G"] {
        let (succeeded, printed) = stress(size);
        assert!(!succeeded && printed.contains("expected a size"), "{size}: {printed}");
    }
}

/// With no GPU in sight, each fails in `Context::new`. `cudarc` opens its own, and `embedding` has it.
fn every_example_prints_its_error_as_a_message(_: &Backend) {
    let folder = Folder::new();
    let file = folder.write("kernel.ptx", LANGUAGE.ptx);
    let file = file.to_str().unwrap();
    for (name, arguments) in [
        ("inspect", &[][..]),
        ("neighbours", &[]),
        ("own_kernel", &[file, "three_kinds", "4"]),
        ("ragged", &[]),
        ("rust_kernel", &[]),
        ("stress", &["--seconds", "1"]),
        ("strings", &[file]),
        ("tree", &[]),
    ] {
        let mut command = Command::new(example(name));
        command.args(arguments).env("CUHEAP_BACKEND", "gpu").env("CUDA_VISIBLE_DEVICES", "");
        let output = command.output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        let starts = ["error: no CUDA driver", "error: there is no GPU", "error: libcuda.so.1 is"];
        assert!(starts.iter().any(|start| complaint.starts_with(start)), "{name}: {complaint}");
        assert_eq!(output.status.code(), Some(1), "{name}");
    }
}
