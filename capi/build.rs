//! Names the shared library as `install` does.

fn main() {
    println!("cargo:rustc-cdylib-link-arg=-Wl,-soname,libcuheap.so.0");
}
