//! Error handlers.

use std::borrow::Cow;
use std::ffi::c_int;
use std::io::{self, Write};

use parking_lot::Mutex;

use super::{Class, Error, Result, codes};
use crate::arguments::Pointer;
use crate::comm::Communicator;
use crate::environment;
use crate::handle::{Handle, Kind};

type Function = unsafe extern "C-unwind" fn(*mut Handle<Communicator>, *mut c_int, ...);

/// The program's handlers. One function always has the same handle, so handles need no freeing or counting.
static FUNCTIONS: Mutex<Vec<Function>> = Mutex::new(Vec::new());
const FIRST_FUNCTION: usize = 0x1000;

/// What becomes of an error.
pub enum Errhandler {
    Abort,
    Return,
    Call(Function),
}

impl Kind for Errhandler {
    const NULL: usize = 0x140;
    const CLASS: Class = Class::ERRHANDLER;
    const NAME: &str = "error handler";
}

impl Handle<Errhandler> {
    const ERRORS_ARE_FATAL: Self = Self::new(0x141);
    const ERRORS_ABORT: Self = Self::new(0x142);
    const ERRORS_RETURN: Self = Self::new(0x143);

    fn handler(self) -> Result<Errhandler> {
        if self == Self::ERRORS_ARE_FATAL || self == Self::ERRORS_ABORT {
            Ok(Errhandler::Abort)
        } else if self == Self::ERRORS_RETURN {
            Ok(Errhandler::Return)
        } else {
            let function = FUNCTIONS.lock().get(self.0.wrapping_sub(FIRST_FUNCTION)).copied();
            function.map(Errhandler::Call).ok_or_else(|| self.invalid())
        }
    }
}

/// Hands the error of a call on `comm` to its handler, and returns the code for the call to return.
#[cold]
pub fn raise(function: &str, comm: Handle<Communicator>, mut error: Error) -> c_int {
    let comm = error.0.comm.take().or_else(|| comm.get().ok()).or_else(|| {
        // The standard gives an error without a communicator to MPI_COMM_SELF. Before 4.0 it chose MPI_COMM_WORLD, which
        // is all that most programs set a handler on.
        let own = Handle::SELF.get().ok().filter(|own| own.errhandler.lock().is_some());
        own.or_else(|| Handle::WORLD.get().ok())
    });
    let story = format!("{function}: {error:?}");
    codes::remember(error.code(), story.clone());
    handle(comm.as_ref().map(|comm| &***comm), error.code(), &story);
    error.code()
}

fn handle(comm: Option<&Communicator>, mut code: c_int, story: &str) {
    let chosen = comm.map(|comm| (comm.handle(), *comm.errhandler.lock()));
    match chosen.and_then(|(comm, handler)| Some((comm, handler?.handler().ok()?))) {
        Some((_, Errhandler::Return)) => {}
        // SAFETY: the program gave this function as a handler for communicators.
        Some((mut comm, Errhandler::Call(function))) => unsafe { function(&raw mut comm, &raw mut code) },
        Some((_, Errhandler::Abort)) | None => {
            let rank =
                environment::world().map_or(Cow::Borrowed(""), |world| format!("rank {}: ", world.rank()).into());
            _ = io::stderr().write_all(format!("twinrail: {rank}{story}\n").as_bytes());
            // An exit status has eight bits, and must not come out as success.
            environment::abort(if code % 256 == 0 { 1 } else { code });
        }
    }
}

export!(
    fn Comm_create_errhandler(function: Option<Function>, handler: Pointer<Handle<Errhandler>>) {
        let function = function.ok_or_else(|| error!(ARG, "the function is null"))?;
        let mut functions = FUNCTIONS.lock();
        let index = functions.iter().position(|&known| std::ptr::fn_addr_eq(known, function)).unwrap_or_else(|| {
            functions.push(function);
            functions.len() - 1
        });
        handler.set(Handle::new(FIRST_FUNCTION + index))
    }

    fn Comm_set_errhandler(comm: Handle<Communicator>, handler: Handle<Errhandler>) {
        handler.handler()?;
        *comm.get()?.errhandler.lock() = Some(handler);
        Ok(())
    }

    fn Comm_get_errhandler(comm: Handle<Communicator>, handler: Pointer<Handle<Errhandler>>) {
        handler.set(comm.get()?.errhandler.lock().unwrap_or(Handle::ERRORS_ARE_FATAL))
    }

    fn Comm_call_errhandler(comm: Handle<Communicator>, code: c_int) {
        let text = codes::string(code).unwrap_or_else(|_| codes::name(code).into_bytes());
        handle(Some(&*comm.get()?), code, &format!("MPI_Comm_call_errhandler: {}", String::from_utf8_lossy(&text)));
        Ok(())
    }

    fn Errhandler_free(handler: Pointer<Handle<Errhandler>>) {
        handler.get()?.handler()?;
        handler.set(Handle::NULL)
    }
);
