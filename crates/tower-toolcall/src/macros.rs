/// Implements `Debug` as the type's name, for a type that holds closures or futures.
macro_rules! opaque_debug {
    ($name:ident $(<$($parameter:ident),+>)? $(where $($bounds:tt)+)?) => {
        impl $(<$($parameter),+>)? std::fmt::Debug for $name $(<$($parameter),+>)? $(where $($bounds)+)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
