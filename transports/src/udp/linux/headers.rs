//! The message headers that both back ends hand to the kernel.

use std::ffi::c_int;
use std::mem;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use socket2::SockAddr;

use crate::udp::inbox::SLOT;
use crate::udp::{MAX_MESSAGES, Outgoing};

/// The one control message that we use: a segment length, as 16 bits for GSO and as an `int` from GRO.
#[repr(C)]
struct Control {
    header: libc::cmsghdr,
    value: [u8; size_of::<c_int>()],
}

/// What a header points to.
struct Parts {
    bytes: libc::iovec,
    control: Control,
    to: Option<SockAddr>,
}

/// Room for one call's headers.
pub(super) struct Headers {
    sockets: [RawFd; MAX_MESSAGES],
    headers: [libc::mmsghdr; MAX_MESSAGES],
    parts: [Parts; MAX_MESSAGES],
}

// SAFETY: the pointers inside are written afresh for each system call, and followed only during it.
unsafe impl Send for Headers {}

impl Headers {
    pub fn new() -> Box<Self> {
        // SAFETY: these three C structures hold only integers and raw pointers, for which zero is valid.
        let zeroed = || unsafe { mem::zeroed::<(libc::mmsghdr, libc::iovec, Control)>() };
        Box::new(Self {
            sockets: [-1; MAX_MESSAGES],
            headers: [zeroed().0; MAX_MESSAGES],
            parts: std::array::from_fn(|_| Parts { bytes: zeroed().1, control: zeroed().2, to: None }),
        })
    }

    /// Describes as many of `messages` as fit.
    pub fn for_sending<'a, 'b: 'a>(&'a mut self, messages: impl Iterator<Item = Outgoing<'b>>) -> Prepared<'a> {
        let mut count = 0;
        for message in messages.take(MAX_MESSAGES) {
            let (header, parts) =
                self.point(count, message.socket, message.bytes.as_ptr().cast_mut(), message.bytes.len());
            if let Some(&to) = message.to {
                let to = parts.to.insert(to.into());
                (header.msg_name, header.msg_namelen) = (to.as_ptr().cast_mut().cast(), to.len());
            }
            if message.is_run() {
                let control = &mut parts.control;
                control.header.cmsg_len = (mem::offset_of!(Control, value) + size_of::<u16>()) as _;
                (control.header.cmsg_level, control.header.cmsg_type) = (libc::SOL_UDP, libc::UDP_SEGMENT);
                control.value[..2].copy_from_slice(&(message.segment as u16).to_ne_bytes());
                (header.msg_control, header.msg_controllen) = ((&raw mut *control).cast(), size_of::<Control>() as _);
            }
            count += 1;
        }
        Prepared { sockets: &self.sockets[..count], headers: &mut self.headers[..count] }
    }

    /// Describes one read of `socket` into each of `slots`.
    pub fn for_receiving<'a>(&'a mut self, socket: BorrowedFd<'a>, slots: &'a mut [u8]) -> Prepared<'a> {
        let count = slots.len() / SLOT;
        for (index, slot) in slots.chunks_exact_mut(SLOT).enumerate() {
            let (header, parts) = self.point(index, socket, slot.as_mut_ptr(), SLOT);
            (header.msg_control, header.msg_controllen) = ((&raw mut parts.control).cast(), size_of::<Control>() as _);
        }
        Prepared { sockets: &self.sockets[..count], headers: &mut self.headers[..count] }
    }

    /// The length of the message that read `index` found, and of each packet in it.
    pub fn received(&self, index: usize) -> (usize, usize) {
        let (header, control) = (&self.headers[index], &self.parts[index].control);
        let len = header.msg_len as usize;
        let is_joined = header.msg_hdr.msg_controllen > 0
            && (control.header.cmsg_level, control.header.cmsg_type) == (libc::SOL_UDP, libc::UDP_GRO);
        (len, if is_joined { c_int::from_ne_bytes(control.value) as usize } else { len })
    }

    /// Makes header `index` name these bytes and nothing else.
    fn point(
        &mut self,
        index: usize,
        socket: BorrowedFd<'_>,
        start: *mut u8,
        len: usize,
    ) -> (&mut libc::msghdr, &mut Parts) {
        let (header, parts) = (&mut self.headers[index].msg_hdr, &mut self.parts[index]);
        self.sockets[index] = socket.as_raw_fd();
        parts.bytes = libc::iovec { iov_base: start.cast(), iov_len: len };
        (header.msg_iov, header.msg_iovlen) = (&raw mut parts.bytes, 1);
        (header.msg_name, header.msg_namelen) = (std::ptr::null_mut(), 0);
        (header.msg_control, header.msg_controllen) = (std::ptr::null_mut(), 0);
        (header, parts)
    }
}

/// Headers, each with its socket. The sockets and all that the headers point to are borrowed for `'a`: the bytes for
/// reading if [`Headers::for_sending`] made them, and for writing if [`Headers::for_receiving`] did.
pub(super) struct Prepared<'a> {
    pub sockets: &'a [RawFd],
    pub headers: &'a mut [libc::mmsghdr],
}
