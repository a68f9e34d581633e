//! The buffers of buffered sends. The runtime keeps the copies itself, so an attached buffer only sets how much it may.

use std::sync::Arc;

use parking_lot::Mutex;
use twinrail::{Destination, RawBuffer, SendArena};

use super::New;
use crate::arguments::{Pointer, natural};
use crate::comm::Communicator;
use crate::error::Result;
use crate::handle::{Handle, Ref};
use crate::request::{Completion, Ending, Operation};

/// `MPI_BUFFER_AUTOMATIC`.
const AUTOMATIC: usize = 2;

/// The buffer for communicators that have none of their own.
pub static PROCESS_BUFFER: SendBuffer = SendBuffer(Mutex::new(None));

/// The place for an attached buffer.
#[derive(Default)]
pub struct SendBuffer(Mutex<Option<Arc<Attached>>>);

struct Attached {
    arena: SendArena,
    address: usize,
    size: usize,
}

impl SendBuffer {
    fn attached(&self) -> Option<Arc<Attached>> {
        self.0.lock().clone()
    }

    fn attach(&self, address: usize, size: impl Into<i64>) -> Result<()> {
        let size = if address == AUTOMATIC { 0 } else { natural(size, "the buffer's size")? };
        ensure!(address != 0 || size == 0, BUFFER, "the buffer is null");
        let mut place = self.0.lock();
        ensure!(place.is_none(), BUFFER, "a buffer is already attached");
        let arena = SendArena::new(if address == AUTOMATIC { usize::MAX } else { size });
        *place = Some(Arc::new(Attached { arena, address, size }));
        Ok(())
    }

    fn flush(&self, comm: &Ref<Communicator>, ending: Ending) -> Result<()> {
        match self.attached() {
            Some(attached) => ending.after(comm, attached.arena.flush(), Ok),
            None => ending.of(comm, Operation::Complete(Completion::EMPTY)),
        }
    }

    /// Detaches the buffer, if there is one, once its messages are sent. Returns its address and size.
    pub fn release(&self) -> Result<(usize, usize)> {
        let Some(attached) = self.0.lock().take() else { return Ok((0, 0)) };
        attached.arena.flush().wait()?;
        Ok((attached.address, attached.size))
    }

    fn detach<C: Copy + TryFrom<usize>>(&self, address: Pointer<usize>, size: Pointer<C>) -> Result<()> {
        let (address, size, detached) = (address.required()?, size.required()?, self.release()?);
        address.set(detached.0).and(size.set_number(detached.1))
    }
}

pub fn send(comm: &Communicator, to: Destination, tag: u32, message: RawBuffer) -> Result<()> {
    let attached = comm.send_buffer.attached().or_else(|| PROCESS_BUFFER.attached());
    let attached = attached.ok_or_else(|| error!(BUFFER, "no buffer is attached; call MPI_Buffer_attach"))?;
    Ok(comm.runtime()?.send_buffered(&attached.arena, to, tag, message)?)
}

export!(
    fn Buffer_attach<Count>(address: usize, size: Count) {
        PROCESS_BUFFER.attach(address, size)
    }

    fn Buffer_detach<Count>(address: Pointer<usize>, size: Pointer<Count>) {
        PROCESS_BUFFER.detach(address, size)
    }

    fn Buffer_flush() {
        PROCESS_BUFFER.flush(&Handle::SELF.get()?, Ending::WAIT)
    }

    fn Buffer_iflush(request: New) {
        PROCESS_BUFFER.flush(&Handle::SELF.get()?, Ending::request(request)?)
    }

    fn Comm_attach_buffer<Count>(comm: Handle<Communicator>, address: usize, size: Count) {
        comm.get()?.send_buffer.attach(address, size)
    }

    fn Comm_detach_buffer<Count>(comm: Handle<Communicator>, address: Pointer<usize>, size: Pointer<Count>) {
        comm.get()?.send_buffer.detach(address, size)
    }

    fn Comm_flush_buffer(comm: Handle<Communicator>) {
        comm.get().and_then(|comm| comm.send_buffer.flush(&comm, Ending::WAIT))
    }

    fn Comm_iflush_buffer(comm: Handle<Communicator>, request: New) {
        comm.get().and_then(|comm| comm.send_buffer.flush(&comm, Ending::request(request)?))
    }
);
