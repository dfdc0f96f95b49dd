//! Names the shared library after the heap's layout. A program may have one layout's allocator
//! compiled in, so it must go on finding a library of that layout after another is installed.

#[path = "../core/types/version.rs"]
mod version;

fn main() {
    // Layout 1 was released as `libcuheap.so.0`.
    let number = version::LAYOUT_VERSION - 1;
    println!("cargo:rustc-cdylib-link-arg=-Wl,-soname,libcuheap.so.{number}");
    // An elastic heap's thread runs this library's code, also after a `dlclose`.
    println!("cargo:rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo:rerun-if-changed=build.rs");
}
