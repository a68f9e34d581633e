//! Sends, receives and probes.

mod buffered;
mod probe;

use std::ffi::c_int;

use twinrail::{Any, Comm, Destination, NoRank, Source, Tag};

pub use self::buffered::{PROCESS_BUFFER, SendBuffer};
use crate::arguments::{self, Pointer};
use crate::comm::Communicator;
use crate::datatype::{Address, Datatype, Region};
use crate::error::Result;
use crate::handle::Handle;
use crate::request::{self, Completion, Ending, Operation, Place, Request, Status};

pub const ANY_SOURCE: c_int = -1;
pub const ANY_TAG: c_int = -2;
pub const PROC_NULL: c_int = -3;

/// A ready send is a standard one: the runtime has nothing to gain from the promise.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Standard,
    Synchronous,
    Buffered,
}

/// Where a send goes, once that has been checked.
#[derive(Clone, Copy)]
struct Send {
    to: Destination,
    tag: u32,
}

/// Which messages a receive or a probe takes.
#[derive(Clone, Copy)]
struct Receive {
    from: Source,
    tag: Tag,
}

impl Send {
    #[inline(always)]
    fn new(comm: &Communicator, to: c_int, tag: c_int) -> Result<Self> {
        let size = comm.runtime()?.size();
        let to = if to == PROC_NULL { NoRank.into() } else { arguments::rank(to, size)?.into() };
        Ok(Self { to, tag: arguments::tag(tag)? })
    }

    #[inline(always)]
    fn start(self, comm: &Communicator, region: &Region, mode: Mode, place: &mut Place) -> Result<()> {
        let (Self { to, tag }, runtime) = (self, comm.runtime()?);
        if mode == Mode::Buffered && to != NoRank.into() {
            buffered::send(comm, to, tag, region.raw())?;
            *place = Some(Operation::Complete(Completion::EMPTY));
        } else if mode == Mode::Synchronous {
            *place = Some(Operation::Send(runtime.send_synchronous(to, tag, region.raw())));
        } else {
            post_send(runtime, to, tag, region, place);
        }
        Ok(())
    }
}

impl Receive {
    #[inline(always)]
    fn new(comm: &Communicator, from: c_int, tag: c_int) -> Result<Self> {
        let from = match from {
            ANY_SOURCE => Any.into(),
            PROC_NULL => NoRank.into(),
            rank => arguments::rank(rank, comm.runtime()?.size())?.into(),
        };
        Ok(Self { from, tag: if tag == ANY_TAG { Any.into() } else { arguments::tag(tag)?.into() } })
    }

    #[inline(always)]
    fn start(self, comm: &Communicator, region: &Region, place: &mut Place) -> Result<()> {
        if self.from == NoRank.into() {
            *place = Some(Operation::Complete(Completion::FROM_NOBODY));
        } else {
            post_receive(comm.runtime()?, self.from, self.tag, region, place);
        }
        Ok(())
    }
}

/// As the only caller of the runtime's function, it has that inlined, which spares copies of the buffer.
#[inline(never)]
fn post_send(runtime: &Comm, to: Destination, tag: u32, region: &Region, place: &mut Place) {
    place.get_or_insert_with(|| Operation::Send(runtime.send(to, tag, region.raw())));
}

/// The same for a receive.
#[inline(never)]
fn post_receive(runtime: &Comm, from: Source, tag: Tag, region: &Region, place: &mut Place) {
    place.get_or_insert_with(|| Operation::Receive(runtime.recv_into(from, tag, region.raw().truncating())));
}

/// Sends and receives at once. With no buffer to receive into, the message replaces the one that is sent.
fn exchange(
    comm: Handle<Communicator>,
    (sent, to, send_tag): (Region, c_int, c_int),
    (received, from, receive_tag): (Option<Region>, c_int, c_int),
    ending: Ending,
) -> Result<()> {
    let comm = comm.get()?;
    let mut copy = received.is_none().then(|| sent.packed()).transpose()?;
    let (sent, received) = match &mut copy {
        Some(copy) => (copy.region(), sent),
        None => (sent, received.unwrap_or_default()),
    };
    let (send, receive) = (Send::new(&comm, to, send_tag)?, Receive::new(&comm, from, receive_tag)?);
    let mut halves = [None, None];
    receive.start(&comm, &received, &mut halves[0])?;
    send.start(&comm, &sent, Mode::Standard, &mut halves[1])?;
    ending.of(&comm, Operation::exchange(halves.map(|half| half.expect("it has started")), copy))
}

type Type = Handle<Datatype>;
type New = Pointer<Handle<Request>>;

macro_rules! sends {
    ($($mode:ident: $blocking:ident $immediate:ident $persistent:ident;)*) => {
        export!($(
            fn $blocking<Count>(
                buffer: Address, count: Count, datatype: Type, to: c_int, tag: c_int, comm: Handle<Communicator>
            ) {
                let comm = comm.get()?;
                let region = Region::new(buffer, count, datatype)?;
                let send = Send::new(&comm, to, tag)?;
                request::wait(|place| send.start(&comm, &region, Mode::$mode, place))?.into_result()
            }

            fn $immediate<Count>(
                buffer: Address, count: Count, datatype: Type, to: c_int, tag: c_int, comm: Handle<Communicator>,
                request: New
            ) {
                request::start(|| comm.get(), request, |comm, place| {
                    let region = Region::new(buffer, count, datatype)?;
                    Send::new(comm, to, tag)?.start(comm, &region, Mode::$mode, place)
                })
            }

            fn $persistent<Count>(
                buffer: Address, count: Count, datatype: Type, to: c_int, tag: c_int, comm: Handle<Communicator>,
                request: New
            ) {
                let comm = comm.get()?;
                let region = Region::new(buffer, count, datatype)?;
                let send = Send::new(&comm, to, tag)?;
                request::persistent(comm, request, move |comm, place| send.start(comm, &region, Mode::$mode, place))
            }
        )*);
    };
}

sends! {
    Standard: Send Isend Send_init;
    Standard: Rsend Irsend Rsend_init;
    Synchronous: Ssend Issend Ssend_init;
    Buffered: Bsend Ibsend Bsend_init;
}

macro_rules! exchanges {
    ($($separate:ident $replacing:ident: $last:ty => $ending:expr;)*) => {
        export!($(
            fn $separate<Count>(
                output: Address, output_count: Count, output_type: Type, to: c_int, send_tag: c_int,
                input: Address, input_count: Count, input_type: Type, from: c_int, receive_tag: c_int,
                comm: Handle<Communicator>, last: $last
            ) {
                let sent = Region::new(output, output_count, output_type)?;
                let received = Region::new(input, input_count, input_type)?;
                exchange(comm, (sent, to, send_tag), (Some(received), from, receive_tag), $ending(last)?)
            }

            fn $replacing<Count>(
                buffer: Address, count: Count, datatype: Type, to: c_int, send_tag: c_int, from: c_int,
                receive_tag: c_int, comm: Handle<Communicator>, last: $last
            ) {
                let region = Region::new(buffer, count, datatype)?;
                exchange(comm, (region, to, send_tag), (None, from, receive_tag), $ending(last)?)
            }
        )*);
    };
}

exchanges! {
    Sendrecv Sendrecv_replace: Pointer<Status> => Ending::status;
    Isendrecv Isendrecv_replace: New => Ending::request;
}

export!(
    fn Recv<Count>(
        buffer: Address,
        count: Count,
        datatype: Type,
        from: c_int,
        tag: c_int,
        comm: Handle<Communicator>,
        status: Pointer<Status>,
    ) {
        let comm = comm.get()?;
        let region = Region::new(buffer, count, datatype)?;
        let receive = Receive::new(&comm, from, tag)?;
        request::wait(|place| receive.start(&comm, &region, place))?.report(status)
    }

    fn Irecv<Count>(
        buffer: Address,
        count: Count,
        datatype: Type,
        from: c_int,
        tag: c_int,
        comm: Handle<Communicator>,
        request: New,
    ) {
        request::start(
            || comm.get(),
            request,
            |comm, place| {
                let region = Region::new(buffer, count, datatype)?;
                Receive::new(comm, from, tag)?.start(comm, &region, place)
            },
        )
    }

    fn Recv_init<Count>(
        buffer: Address,
        count: Count,
        datatype: Type,
        from: c_int,
        tag: c_int,
        comm: Handle<Communicator>,
        request: New,
    ) {
        let comm = comm.get()?;
        let region = Region::new(buffer, count, datatype)?;
        let receive = Receive::new(&comm, from, tag)?;
        request::persistent(comm, request, move |comm, place| receive.start(comm, &region, place))
    }
);
