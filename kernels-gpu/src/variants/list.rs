//! Turns the rows of the list into entry points and tables.

macro_rules! variants {
    (@prefix $name:ident) => { concat!(stringify!($name), "_") };
    (@prefix [$family:ident $name:ident]) => { concat!(stringify!($family), "_", stringify!($name), "_") };
    ($($params:ty { $($names:tt<$each:ident in $($choice:ident),+> = $kernel:ty;)+ })+) => {
        $(impl Listed for $params {
            // Inlined, or as a constant, the list would be compiled again in every crate that uses it.
            #[inline(never)]
            fn variants() -> &'static [Variant<Self>] {
                static LIST: &[Variant<$params>] = &[$($({
                #[allow(dead_code, reason = "a kernel that moves bytes has no use for its type")]
                type $each = $choice;

                #[cfg(feature = "entry-points")]
                crate::entry_point!(
                    concat!(variants!(@prefix $names), stringify!($choice)), $kernel, crate::kernel::enter::<$kernel>
                );

                Variant::of::<$kernel>(concat!(variants!(@prefix $names), stringify!($choice)))
            },)+)+];
                LIST
            }
        })+

        /// The name and the target of every variant.
        pub fn all() -> impl Iterator<Item = (&'static str, crate::arch::Target)> {
            // A chain of so many iterators would pass the compiler's limit on the depth of a type.
            const GROUPS: &[fn(usize) -> Option<(&'static str, crate::arch::Target)>] =
                &[$(|index| <$params>::variants().get(index).map(|v| (v.name, v.target))),+];
            GROUPS.iter().flat_map(|nth| (0..).map_while(nth))
        }
    };
}

/// [`variants!`], with a row added to the first group for each function of the
/// [table](crate::operations!).
macro_rules! with_functions {
    (
        unary {$(#[$_u:meta] $unary:ident = $_a:literal, name $of_unary:ident, method $_b:ident,
            numpy $_c:ident, types [$($takes:ident),+];)*}
        binary {$(#[$_v:meta] $binary:ident = $_d:literal, name $of_binary:ident, method $_e:ident,
            numpy $_f:ident, types [$($take:ident),+];)*}
        reductions $_reductions:tt
        MapParams { $($rows:tt)* }
        $($groups:tt)*
    ) => {
        variants! {
            MapParams {
                $([map $of_unary]<T in $($takes),+> = Map<T, Unary<tags::$unary>>;)*
                $([map $of_binary]<T in $($take),+> = Map<T, Binary<tags::$binary>>;)*
                $($rows)*
            }
            $($groups)*
        }
    };
}
