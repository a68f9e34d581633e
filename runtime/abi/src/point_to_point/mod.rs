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

/// The checked arguments of a send.
struct Send {
    region: Region,
    to: Destination,
    tag: u32,
}

/// The checked arguments of a receive.
struct Receive {
    region: Region,
    from: Source,
    tag: Tag,
}

impl Send {
    #[inline(always)]
    fn new(comm: &Communicator, region: Region, to: c_int, tag: c_int) -> Result<Self> {
        let size = comm.runtime()?.size();
        let to = if to == PROC_NULL { NoRank.into() } else { arguments::rank(to, size)?.into() };
        Ok(Self { region, to, tag: arguments::tag(tag)? })
    }

    #[inline(always)]
    fn start(&self, comm: &Communicator, mode: Mode, place: &mut Place) -> Result<()> {
        let (runtime, buffer) = (comm.runtime()?, self.region.raw());
        if mode == Mode::Buffered && self.to != NoRank.into() {
            buffered::send(comm, self.to, self.tag, buffer)?;
            *place = Some(Operation::Complete(Completion::EMPTY));
        } else if mode == Mode::Synchronous {
            *place = Some(Operation::Send(runtime.send_synchronous(self.to, self.tag, buffer)));
        } else {
            place.get_or_insert_with(|| Operation::Send(runtime.send(self.to, self.tag, buffer)));
        }
        Ok(())
    }
}

/// Which messages a receive or a probe takes.
#[inline(always)]
fn selector(comm: &Comm, from: c_int, tag: c_int) -> Result<(Source, Tag)> {
    let from = match from {
        ANY_SOURCE => Any.into(),
        PROC_NULL => NoRank.into(),
        rank => arguments::rank(rank, comm.size())?.into(),
    };
    Ok((from, if tag == ANY_TAG { Any.into() } else { arguments::tag(tag)?.into() }))
}

impl Receive {
    #[inline(always)]
    fn new(comm: &Communicator, region: Region, from: c_int, tag: c_int) -> Result<Self> {
        selector(comm.runtime()?, from, tag).map(|(from, tag)| Self { region, from, tag })
    }

    #[inline(always)]
    fn start(&self, comm: &Communicator, place: &mut Place) -> Result<()> {
        let (runtime, buffer) = (comm.runtime()?, self.region.raw().truncating());
        if self.from == NoRank.into() {
            *place = Some(Operation::Complete(Completion::FROM_NOBODY));
        } else {
            place.get_or_insert_with(|| Operation::Receive(runtime.recv_into(self.from, self.tag, buffer)));
        }
        Ok(())
    }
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
    let (send, receive) = (Send::new(&comm, sent, to, send_tag)?, Receive::new(&comm, received, from, receive_tag)?);
    let mut halves = [None, None];
    receive.start(&comm, &mut halves[0])?;
    send.start(&comm, Mode::Standard, &mut halves[1])?;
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
                let send = Send::new(&comm, Region::new(buffer, count, datatype)?, to, tag)?;
                request::wait(|place| send.start(&comm, Mode::$mode, place))?.into_result()
            }

            fn $immediate<Count>(
                buffer: Address, count: Count, datatype: Type, to: c_int, tag: c_int, comm: Handle<Communicator>,
                request: New
            ) {
                let comm = comm.get()?;
                let send = Send::new(&comm, Region::new(buffer, count, datatype)?, to, tag)?;
                request::start(comm, request, |comm, place| send.start(comm, Mode::$mode, place))
            }

            fn $persistent<Count>(
                buffer: Address, count: Count, datatype: Type, to: c_int, tag: c_int, comm: Handle<Communicator>,
                request: New
            ) {
                let comm = comm.get()?;
                let send = Send::new(&comm, Region::new(buffer, count, datatype)?, to, tag)?;
                request::persistent(comm, request, move |comm, place| send.start(comm, Mode::$mode, place))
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
        let receive = Receive::new(&comm, Region::new(buffer, count, datatype)?, from, tag)?;
        request::wait(|place| receive.start(&comm, place))?.report(status)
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
        let comm = comm.get()?;
        let receive = Receive::new(&comm, Region::new(buffer, count, datatype)?, from, tag)?;
        request::start(comm, request, |comm, place| receive.start(comm, place))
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
        let receive = Receive::new(&comm, Region::new(buffer, count, datatype)?, from, tag)?;
        request::persistent(comm, request, move |comm, place| receive.start(comm, place))
    }
);
