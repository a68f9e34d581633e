//! Turns one Rust definition into the C symbols of an MPI function.

use std::ffi::c_int;
use std::panic::{self, AssertUnwindSafe};

use crate::comm::Communicator;
use crate::error::{self, Error, Result};
use crate::handle::Handle;

/// Exports each `fn Name(..) { .. }` as `MPI_Name` and `PMPI_Name`.
///
/// The body gives a `Result<()>`. An error is raised on the argument named `comm`, if there is one. `fn Name<Count>` is
/// exported with `Count` as `int`, and again as `Name_c` with `Count` as `MPI_Count`.
macro_rules! export {
    ($($(#[doc = $doc:literal])* fn $name:ident $(<$count:ident>)? ($($parameters:tt)*) $body:block)*) => {
        $(export!(@counts $name [$($count)?] ($($parameters)*) $body);)*
    };
    (@counts $name:ident [] $parameters:tt $body:block) => {
        export!(@guarded stringify!($name), $parameters $body);
    };
    (@counts $name:ident [$count:ident] $parameters:tt $body:block) => {
        const _: () = {
            #[allow(dead_code, reason = "some forms differ only in name")]
            type $count = std::ffi::c_int;
            export!(@guarded stringify!($name), $parameters $body);
        };
        const _: () = {
            #[allow(dead_code, reason = "some forms differ only in name")]
            type $count = i64;
            export!(@guarded concat!(stringify!($name), "_c"), $parameters $body);
        };
    };
    (@guarded $name:expr, ($($argument:ident: $type:ty),* $(,)?) $body:block) => {
        symbols!($name, fn($($argument: $type),*) -> std::ffi::c_int {
            $crate::export::guard(concat!("MPI_", $name), export!(@comm $($argument $argument)*), || $body)
        });
    };
    // Each name comes twice: one to compare, and one that still refers to the argument.
    (@comm) => { $crate::handle::Handle::NULL };
    (@comm comm $comm:ident $($rest:ident)*) => { $comm };
    (@comm $name:ident $other:ident $($rest:ident)*) => { export!(@comm $($rest)*) };
}

/// Defines a function under its `MPI_` and `PMPI_` names. Neither calls the other, so a profiler may replace the first.
///
/// They are `C-unwind` so that a C++ error handler can throw.
macro_rules! symbols {
    ($name:expr, fn($($argument:ident: $type:ty),*) -> $result:ty $body:block) => {
        #[allow(clippy::too_many_arguments, reason = "the standard fixes them")]
        const _: () = {
            fn call($($argument: $type),*) -> $result $body

            #[unsafe(export_name = concat!("MPI_", $name))]
            extern "C-unwind" fn standard($($argument: $type),*) -> $result {
                call($($argument),*)
            }

            #[unsafe(export_name = concat!("PMPI_", $name))]
            extern "C-unwind" fn profiled($($argument: $type),*) -> $result {
                call($($argument),*)
            }
        };
    };
}

/// Runs a function's body, and raises its error or panic.
#[inline(always)]
pub fn guard(function: &'static str, comm: Handle<Communicator>, body: impl FnOnce() -> Result<()>) -> c_int {
    match panic::catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => error::SUCCESS,
        Ok(Err(error)) => error::raise(function, comm, error),
        Err(panic) => error::raise(function, comm, Error::from_panic(&*panic)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Class;

    #[test]
    fn a_panic_becomes_an_internal_error() {
        let panic = panic::catch_unwind(|| panic!("broken {}", 7)).unwrap_err();
        let error = Error::from_panic(&*panic);
        assert_eq!((error.code(), error.message()), (Class::INTERN as c_int, "the library panicked: broken 7"));
    }
}
