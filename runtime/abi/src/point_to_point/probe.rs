//! Probes, and receiving the message of a matched one.

use std::ffi::c_int;

use parking_lot::Mutex;

use super::{New, PROC_NULL, Receive, Type};
use crate::arguments::Pointer;
use crate::comm::Communicator;
use crate::datatype::{Address, Region};
use crate::error::{Class, Result};
use crate::handle::{Handle, Kind, Ref, Table};
use crate::request::{Completion, Ending, Operation, Status};

/// `MPI_MESSAGE_NO_PROC`.
const NO_PROC: Handle<Message> = Handle::new(0x129);

static MESSAGES: Mutex<Table<Message>> = Mutex::new(Table::new());

struct Message(twinrail::Message, Ref<Communicator>);

impl Kind for Message {
    const NULL: usize = 0x128;
    const CLASS: Class = Class::REQUEST;
    const NAME: &str = "message";
}

/// Looks for a message, or waits for one, and returns whether there is one.
fn probe(comm: Handle<Communicator>, from: c_int, tag: c_int, wait: bool, status: Pointer<Status>) -> Result<bool> {
    let comm = comm.get()?;
    let (runtime, Receive { from: source, tag }) = (comm.runtime()?, Receive::new(&comm, from, tag)?);
    let found = match from {
        PROC_NULL => Some(Completion::FROM_NOBODY),
        _ if wait => Some(runtime.probe(source, tag).wait()?.into()),
        _ => runtime.try_probe(source, tag)?.map(Completion::from),
    };
    found.map_or(Ok(false), |found| found.report(status).map(|()| true))
}

/// The same, and sets the message aside.
fn claim(
    comm: Handle<Communicator>,
    (from, tag): (c_int, c_int),
    wait: bool,
    message: Pointer<Handle<Message>>,
    status: Pointer<Status>,
) -> Result<bool> {
    let (comm, message) = (comm.get()?, message.required()?);
    let (runtime, Receive { from: source, tag }) = (comm.runtime()?, Receive::new(&comm, from, tag)?);
    let found = match from {
        PROC_NULL => return message.set(NO_PROC).and(Completion::FROM_NOBODY.report(status)).map(|()| true),
        _ if wait => Some(runtime.matched_probe(source, tag).wait()?),
        _ => runtime.try_matched_probe(source, tag)?,
    };
    let Some(found) = found else { return message.set(Handle::NULL).map(|()| false) };
    Completion::from(found.status()).report(status)?;
    message.set(MESSAGES.lock().insert(Message(found, comm))?).map(|()| true)
}

fn receive(region: Region, message: Pointer<Handle<Message>>, ending: Ending) -> Result<()> {
    let (comm, operation) = if message.get()? == NO_PROC {
        (Handle::SELF.get()?, Operation::Complete(Completion::FROM_NOBODY))
    } else {
        let Message(found, comm) = MESSAGES.lock().remove(message.get()?)?;
        (comm, Operation::Receive(found.recv_into(region.raw().truncating())))
    };
    message.set(Handle::NULL)?;
    ending.of(&comm, operation).map_err(|error| error.on(&comm))
}

export!(
    fn Probe(from: c_int, tag: c_int, comm: Handle<Communicator>, status: Pointer<Status>) {
        probe(comm, from, tag, true, status).map(drop)
    }

    fn Iprobe(from: c_int, tag: c_int, comm: Handle<Communicator>, found: Pointer<c_int>, status: Pointer<Status>) {
        found.set_flag(probe(comm, from, tag, false, status)?)
    }

    fn Mprobe(
        from: c_int,
        tag: c_int,
        comm: Handle<Communicator>,
        message: Pointer<Handle<Message>>,
        status: Pointer<Status>,
    ) {
        claim(comm, (from, tag), true, message, status).map(drop)
    }

    fn Improbe(
        from: c_int,
        tag: c_int,
        comm: Handle<Communicator>,
        found: Pointer<c_int>,
        message: Pointer<Handle<Message>>,
        status: Pointer<Status>,
    ) {
        found.required()?.set_flag(claim(comm, (from, tag), false, message, status)?)
    }

    fn Mrecv<Count>(
        buffer: Address,
        count: Count,
        datatype: Type,
        message: Pointer<Handle<Message>>,
        status: Pointer<Status>,
    ) {
        receive(Region::new(buffer, count, datatype)?, message, Ending::status(status)?)
    }

    fn Imrecv<Count>(buffer: Address, count: Count, datatype: Type, message: Pointer<Handle<Message>>, request: New) {
        receive(Region::new(buffer, count, datatype)?, message, Ending::request(request)?)
    }
);
