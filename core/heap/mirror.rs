//! Declares structs that have a twin in C++, so that a test can compare the two.

macro_rules! mirrors {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        #[repr(C)]
        #[derive(Clone, Copy, Debug)]
        pub struct $name {
            $(pub $field: $type,)*
        }

        const _: () = assert!(size_of::<$name>() == 0 $(+ size_of::<$type>())*);
        // SAFETY: the fields are `Plain`, and the assertion above rules out padding.
        unsafe impl $crate::types::plain::Plain for $name {}
    )*
        /// Each field's struct, C++ name, offset and size.
        pub const FIELDS: &[(&str, &str, usize, usize)] = &[$($(
            (stringify!($name), stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>()),
        )*)*];
    };
}

pub(super) use mirrors;
