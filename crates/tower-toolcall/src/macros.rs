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

/// Gives a service that has an `inner` field the accessors that tower's have.
macro_rules! inner_accessors {
    ($name:ident<S $(, $parameter:ident)*>) => {
        impl<S $(, $parameter)*> $name<S $(, $parameter)*> {
            /// The inner service.
            pub fn get_ref(&self) -> &S {
                &self.inner
            }

            /// The inner service, to change.
            pub fn get_mut(&mut self) -> &mut S {
                &mut self.inner
            }

            /// Takes the inner service.
            pub fn into_inner(self) -> S {
                self.inner
            }
        }
    };
}
