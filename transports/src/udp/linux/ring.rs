//! The io_uring back end.
//!
//! A batch is one chain of requests that may not wait, so it ends at the first that fails, as `sendmmsg` does, but may
//! span sockets. Nothing stays in the kernel between calls, which would tie the ring to the thread that put it there.

use std::io;

use io_uring::{IoUring, opcode, squeue, types};

use super::calls::Direction;
use super::headers::Prepared;
use crate::udp::MAX_MESSAGES;

pub(super) struct Ring(IoUring);

impl Ring {
    pub fn open() -> io::Result<Self> {
        let ring = IoUring::new(MAX_MESSAGES as u32)?;
        // Rings before this feature refuse the control messages of GSO and GRO, and no probe tells of that.
        if !ring.params().is_feature_native_workers() {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "it needs Linux 5.12"));
        }
        // A filter may allow a ring to be made but not entered.
        ring.submit()?;
        Ok(Self(ring))
    }

    /// Moves messages until one fails, and returns how many moved, or else the first one's error.
    ///
    /// The outer error is the ring's own.
    ///
    /// # Safety
    ///
    /// `batch` must have been prepared for `direction`. After an outer error the ring may only be dropped, because it
    /// still holds requests that point into `batch`.
    pub unsafe fn run(&mut self, direction: Direction, batch: &mut Prepared<'_>) -> io::Result<io::Result<usize>> {
        let count = batch.headers.len();
        let mut submissions = self.0.submission();
        for (index, (&socket, header)) in batch.sockets.iter().zip(batch.headers.iter_mut()).enumerate() {
            let (socket, header, flags) = (types::Fd(socket), &raw mut header.msg_hdr, libc::MSG_DONTWAIT as u32);
            let request = match direction {
                Direction::Send => opcode::SendMsg::new(socket, header).flags(flags).build(),
                Direction::Receive => opcode::RecvMsg::new(socket, header).flags(flags).build(),
            };
            let link = if index + 1 < count { squeue::Flags::IO_LINK } else { squeue::Flags::empty() };
            // SAFETY: `batch` keeps the memory and the socket valid, and `complete` outlasts every submitted request.
            unsafe { submissions.push(&request.flags(link).user_data(index as u64)) }.expect("a batch fits the ring");
        }
        drop(submissions);
        self.complete(count)?;

        let (mut moved, mut failure) = (count, 0);
        for completion in self.0.completion() {
            let index = completion.user_data() as usize;
            match u32::try_from(completion.result()) {
                Ok(len) => batch.headers[index].msg_len = len,
                Err(_) if index < moved => (moved, failure) = (index, -completion.result()),
                Err(_) => {}
            }
        }
        Ok(if moved == 0 { Err(io::Error::from_raw_os_error(failure)) } else { Ok(moved) })
    }

    /// Submits `count` queued requests. Even on an error, it returns only once all that the kernel took have ended.
    fn complete(&mut self, count: usize) -> io::Result<()> {
        while self.0.completion().len() < count {
            match self.0.submit_and_wait(count) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                    let submitted = count - self.0.submission().len();
                    while self.0.completion().len() < submitted {
                        std::thread::yield_now();
                    }
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(())
    }
}
