//! Runs each case on the backend at hand. A case that cannot run here is reported as ignored.

use cuheap::support::{Backend, Source};
use libtest_mimic::Trial;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{LazyLock, Mutex};
use std::{env, fs};

const CHILD: &str = "CUHEAP_TEST_CHILD";

pub const MIB: u64 = 1 << 20;

/// Orders the simulator's threads.
pub static SEED: LazyLock<u64> = LazyLock::new(|| {
    env::var("CUHEAP_SEED").map_or(1, |seed| seed.parse().expect("CUHEAP_SEED is a number"))
});

/// Kept for the whole run, so that a GPU's context is made only once.
pub static BACKEND: LazyLock<Backend> = LazyLock::new(|| {
    Backend::choose(*SEED).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        std::process::exit(1)
    })
});

#[derive(Clone, Copy)]
pub enum Needs {
    Nothing,
    Gpu,
    Nvcc,
    GpuAndNvcc,
    TwoGpus,
    /// The simulator, whatever the backend is.
    Simulator,
    /// Their binaries. [`example`] builds one or fails, so no case is ignored for lack of it.
    Examples,
    GpuAndExamples,
    /// It loses its context, or captures a stream, which any other case's `Drop` would spoil. So on a
    /// GPU it gets a process of its own.
    OwnProcess,
    GpuInOwnProcess,
}

/// Lists a module's cases, grouped by what they need.
macro_rules! cases {
    ($($needs:ident: [$($case:ident),* $(,)?]),* $(,)?) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            vec![$($($crate::harness::trial(
                format!("{}::{}", module_path!().trim_start_matches("cases::"), stringify!($case)),
                $crate::harness::Needs::$needs,
                $case,
            ),)*)*]
        }
    };
}

pub fn trial(name: String, needs: Needs, case: fn(&Backend)) -> Trial {
    let has_nvcc = || Command::new("nvcc").arg("--version").output().is_ok();
    let can_run = match needs {
        Needs::Nothing | Needs::Simulator | Needs::Examples | Needs::OwnProcess => true,
        Needs::Gpu | Needs::GpuAndExamples | Needs::GpuInOwnProcess => BACKEND.is_gpu(),
        Needs::Nvcc => has_nvcc(),
        Needs::GpuAndNvcc => BACKEND.is_gpu() && has_nvcc(),
        Needs::TwoGpus => BACKEND.is_gpu() && cuheap::Context::new(1).is_ok(),
    };
    let run = {
        let name = name.clone();
        move || {
            if !can_run {
                return Err("this case cannot run on this machine".into());
            }
            let apart =
                matches!(needs, Needs::OwnProcess | Needs::GpuInOwnProcess) && BACKEND.is_gpu();
            if apart && env::var_os(CHILD).is_none() {
                let child = Command::new(env::current_exe()?)
                    .args(["--exact", &name])
                    .env(CHILD, "1")
                    .output()?;
                return if child.status.success() { Ok(()) } else { Err(text(&child).into()) };
            }
            let backend = match needs {
                Needs::Simulator => Backend::simulated(*SEED),
                _ => Backend::choose(*SEED),
            };
            let _replay = Replay(&name);
            case(&backend?);
            Ok(())
        }
    };
    Trial::test(name, run).with_ignored_flag(!can_run)
}

struct Replay<'a>(&'a str);

impl Drop for Replay<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "replay: CUHEAP_SEED={} cargo test --test cases -- --exact {}",
                *SEED, self.0
            );
        }
    }
}

/// The first on a GPU, and the second on the simulator.
pub fn scaled<T>(backend: &Backend, gpu: T, simulator: T) -> T {
    if backend.is_gpu() {
        gpu
    } else {
        simulator
    }
}

/// An example's binary, in `../examples` from this program's folder. Under Cargo it is built first,
/// since `cargo test --test cases` leaves it missing or stale.
pub fn example(name: &str) -> PathBuf {
    static BUILT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let program = env::current_exe().unwrap();
    let profile_folder = program.ancestors().nth(2).unwrap();
    if let Some(cargo) = env::var_os("CARGO") {
        let mut built = BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if !built.contains(name) {
            build_example(Command::new(cargo), name, profile_folder);
            built.insert(name.into());
        }
    }
    let path = profile_folder.join("examples").join(name);
    assert!(path.exists(), "{} is missing: run `cargo build --examples`", path.display());
    path
}

fn build_example(mut cargo: Command, name: &str, profile_folder: &Path) {
    let profile = profile_folder.file_name().unwrap();
    cargo.args(["build", "--example", name, "--profile"]);
    cargo.arg(if profile == "debug" { "dev".as_ref() } else { profile });
    let run = cargo.arg("--target-dir").arg(profile_folder.parent().unwrap()).output().unwrap();
    assert!(run.status.success(), "the example {name} does not build:\n{}", text(&run));
}

pub fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

/// Fails unless the result is an error whose message has each of these parts.
#[track_caller]
pub fn assert_error<T>(result: cuheap::Result<T>, parts: &[&str]) -> cuheap::Error {
    let Err(error) = result else { panic!("expected an error about {parts:?}") };
    assert!(
        parts.iter().all(|part| error.to_string().contains(part)),
        "expected {parts:?} in: {error}"
    );
    error
}

/// A temporary folder, and tools that run in it.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::write(&path, contents).unwrap();
        path
    }

    /// Compiles `source`, and gives the path of `output`.
    pub fn compile(&self, compiler: &str, flags: &str, source: PathBuf, output: &str) -> PathBuf {
        let output = self.0.path().join(output);
        let run = Command::new(compiler)
            .args(flags.split_whitespace())
            .arg(source)
            .arg("-o")
            .arg(&output)
            .output()
            .unwrap();
        assert!(run.status.success(), "{}", text(&run));
        output
    }
}

/// A heap with a module on it.
pub struct Loaded {
    pub stream: cuheap::Stream,
    pub heap: cuheap::Heap,
    pub module: cuheap::Module,
}

impl Loaded {
    pub fn new(backend: &Backend, source: &Source, bytes: u64) -> Self {
        Self::on(backend.context.stream().unwrap(), backend, source, bytes)
    }

    pub fn on(stream: cuheap::Stream, backend: &Backend, source: &Source, bytes: u64) -> Self {
        Self::of(backend, source, cuheap::Heap::new(&stream, bytes).unwrap())
    }

    pub fn of(backend: &Backend, source: &Source, heap: cuheap::Heap) -> Self {
        let stream = heap.stream().clone();
        Self { module: backend.load(&heap, source).unwrap(), stream, heap }
    }

    pub fn launch(&self, name: &str, grid: u32, block: u32, arguments: &[&dyn cuheap::Argument]) {
        // SAFETY: each test passes what the kernel declares, and buffers that are long enough.
        unsafe { self.module.kernel(name).unwrap().launch(&self.stream, grid, block, arguments) }
            .unwrap();
    }

    pub fn live_blocks(&self) -> u64 {
        self.heap.validate().unwrap();
        self.heap.stats().unwrap().live_blocks
    }
}
