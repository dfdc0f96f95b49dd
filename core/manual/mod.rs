//! The pages under `docs/`. This module exists only in the documentation.

// Here their examples are tested. The first definition of a link wins, so `links.md` turns each link
// between the files into one between these modules.
macro_rules! pages {
    ($($name:ident),*) => {$(
        #[doc = include_str!("links.md")]
        #[doc = include_str!(concat!("../../docs/", stringify!($name), ".md"))]
        pub mod $name {}
    )*};
}

pages!(
    guide,
    cpp,
    python,
    kernels,
    embedding,
    images,
    jobs,
    guarantees,
    checking,
    testing,
    design,
    performance
);
