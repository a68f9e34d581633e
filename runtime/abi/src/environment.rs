//! Starting and ending, and the queries about time, memory and versions.

use std::ffi::{c_int, c_void};
use std::process;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Instant;

use twinrail::Comm;

use crate::arguments::{Aint, Pointer, Text, natural};
use crate::attribute::Labelled;
use crate::comm::Communicator;
use crate::error::Result;
use crate::handle::{Handle, Shared};
use crate::info::Info;
use crate::point_to_point::PROCESS_BUFFER;
use crate::request;

/// `MPI_THREAD_SINGLE`, `_FUNNELED`, `_SERIALIZED` and `_MULTIPLE`.
const THREAD_LEVELS: [c_int; 4] = [0, 1024, 2048, THREAD_MULTIPLE];
const THREAD_MULTIPLE: c_int = 4096;
/// `MPI_MAX_PROCESSOR_NAME`.
const MAX_PROCESSOR_NAME: usize = 256;
/// `MPI_MAX_LIBRARY_VERSION_STRING`.
const MAX_LIBRARY_VERSION: usize = 8192;

/// The main thread and the thread level, once `MPI_Init` has returned.
static STARTED: OnceLock<(ThreadId, c_int)> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);

/// The runtime's world, once there is one.
pub fn world() -> Option<&'static Comm> {
    Communicator::predefined(Handle::WORLD.0)?.runtime().ok()
}

/// Whether several threads may be in the library at once.
#[inline]
pub fn calls_may_overlap() -> bool {
    STARTED.get().is_none_or(|&(_, level)| level == THREAD_MULTIPLE)
}

pub fn host_name() -> Vec<u8> {
    rustix::system::uname().nodename().to_bytes().to_vec()
}

/// Ends the whole job.
pub fn abort(code: c_int) -> ! {
    // SAFETY: a null stream asks for all to be flushed.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    if let Some(world) = world().filter(|_| !FINALIZED.load(Ordering::Acquire)) {
        world.abort(code);
    }
    process::exit(code)
}

fn started() -> Result<(ThreadId, c_int)> {
    STARTED.get().copied().ok_or_else(|| error!(OTHER, "MPI_Init has not been called"))
}

fn init(level: c_int) -> Result<()> {
    ensure!(world().is_none(), OTHER, "MPI_Init has already been called");
    Communicator::predefine(twinrail::block_on(twinrail::init())?)?;
    STARTED.get_or_init(|| (thread::current().id(), level));
    Ok(())
}

export!(
    fn Init(_argc: usize, _argv: usize) {
        init(THREAD_LEVELS[0])
    }

    fn Init_thread(_argc: usize, _argv: usize, required: c_int, provided: Pointer<c_int>) {
        let level = THREAD_LEVELS.into_iter().find(|&level| level >= required).unwrap_or(THREAD_MULTIPLE);
        provided.offer(level);
        init(level)
    }

    fn Finalize() {
        ensure!(!FINALIZED.load(Ordering::Acquire), OTHER, "MPI_Finalize has already been called");
        for handle in [Handle::SELF, Handle::WORLD] {
            handle.get()?.labels().clear(handle)?;
            handle.get()?.send_buffer.release()?;
        }
        PROCESS_BUFFER.release()?;
        let freed = request::check_freed();
        let finalized = twinrail::block_on(Handle::WORLD.get()?.runtime()?.finalize());
        FINALIZED.store(true, Ordering::Release);
        freed.and(Ok(finalized?))
    }

    fn Abort(_comm: Handle<Communicator>, code: c_int) {
        abort(code)
    }

    fn Initialized(flag: Pointer<c_int>) {
        flag.set_flag(STARTED.get().is_some())
    }

    fn Finalized(flag: Pointer<c_int>) {
        flag.set_flag(FINALIZED.load(Ordering::Acquire))
    }

    fn Query_thread(level: Pointer<c_int>) {
        level.set(started()?.1)
    }

    fn Is_thread_main(flag: Pointer<c_int>) {
        flag.set_flag(started()?.0 == thread::current().id())
    }

    fn Get_version(major: Pointer<c_int>, minor: Pointer<c_int>) {
        major.set(5).and(minor.set(0))
    }

    fn Abi_get_version(major: Pointer<c_int>, minor: Pointer<c_int>) {
        major.set(1).and(minor.set(0))
    }

    fn Abi_get_info(info: Pointer<Handle<Info>>) {
        info.create(Info::from_iter([("mpi_aint_size", "8"), ("mpi_count_size", "8"), ("mpi_offset_size", "8")]))
    }

    fn Get_library_version(text: Text, len: Pointer<c_int>) {
        let version = concat!("Twinrail ", env!("CARGO_PKG_VERSION"), ", a subset of the MPI 5.0 standard ABI");
        len.set_number(text.set_text(version.as_bytes(), MAX_LIBRARY_VERSION)?)
    }

    fn Get_processor_name(text: Text, len: Pointer<c_int>) {
        len.set_number(text.set_text(&host_name(), MAX_PROCESSOR_NAME)?)
    }

    fn Alloc_mem(size: Aint, hints: Handle<Info>, result: Pointer<*mut c_void>) {
        let (size, result) = (natural(size, "the size")?, result.required()?);
        let asked = hints.hint("mpi_minimum_memory_alignment")?.and_then(|it| str::from_utf8(&it).ok()?.parse().ok());
        let align = asked.filter(|align: &usize| align.is_power_of_two()).unwrap_or(0).max(64);
        // SAFETY: the alignment is a power of two.
        let memory = unsafe { libc::memalign(align, size.max(1)) };
        ensure!(!memory.is_null(), NO_MEM, "there is no memory for {size} bytes");
        result.set(memory)
    }

    fn Free_mem(memory: *mut c_void) {
        // SAFETY: the standard demands that the pointer come from `MPI_Alloc_mem`.
        unsafe { libc::free(memory) };
        Ok(())
    }

    /// The standard leaves this to profilers.
    fn Pcontrol(_level: c_int) {
        Ok(())
    }
);

symbols!("Wtime", fn() -> f64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_secs_f64()
});

symbols!("Wtick", fn() -> f64 {
    let tick = rustix::time::clock_getres(rustix::time::ClockId::Monotonic);
    tick.tv_sec as f64 + tick.tv_nsec as f64 * 1e-9
});
