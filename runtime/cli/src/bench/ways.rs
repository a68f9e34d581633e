//! The ways in which data enters and leaves the runtime. Each function here makes a way's sends and its receives.

use std::{iter, mem};

use twinrail::{Comm, Result};

const TAG: u32 = 1;
/// Strided data is runs of `RUN` bytes, one every `STRIDE`.
const RUN: usize = 64;
const STRIDE: usize = 128;

/// The sends or the receives of one window. They are posted by the call; awaiting only waits.
pub(super) trait Side: Send {
    /// The first alone.
    fn one(&mut self, world: &Comm) -> impl Future<Output = Result<()>> + Send;
    fn all(&mut self, world: &Comm) -> impl Future<Output = Result<()>> + Send;
}

/// One send or receive, with the memory that it uses each time.
pub(super) trait Slot: Send {
    fn post(&mut self, world: &Comm) -> impl Future<Output = Result<()>> + Send;
}

impl<S: Slot> Side for Vec<S> {
    fn one(&mut self, world: &Comm) -> impl Future<Output = Result<()>> + Send {
        self[0].post(world)
    }

    fn all(&mut self, world: &Comm) -> impl Future<Output = Result<()>> + Send {
        let posted: Vec<_> = self.iter_mut().map(|slot| slot.post(world)).collect();
        async {
            for request in posted {
                request.await?;
            }
            Ok(())
        }
    }
}

fn other(world: &Comm) -> usize {
    1 - world.rank()
}

fn several<T>(slots: usize, make: impl FnMut() -> T) -> Vec<T> {
    iter::repeat_with(make).take(slots).collect()
}

pub(super) fn owned(n: usize, slots: usize) -> (Vec<OwnedSend>, Vec<OwnedReceive>) {
    (several(slots, || OwnedSend(vec![1; n])), several(slots, || OwnedReceive(vec![1; n])))
}

pub(super) struct OwnedSend(pub Vec<u8>);
pub(super) struct OwnedReceive(pub Vec<u8>);

impl Slot for OwnedSend {
    fn post(&mut self, world: &Comm) -> impl Future<Output = Result<()>> + Send {
        let len = self.0.len();
        let request = world.send(other(world), TAG, mem::take(&mut self.0));
        async move {
            self.0 = request.await?.unwrap_or_else(|| vec![1; len]);
            Ok(())
        }
    }
}

impl Slot for OwnedReceive {
    fn post(&mut self, world: &Comm) -> impl Future<Output = Result<()>> + Send {
        let request = world.recv_into(other(world), TAG, mem::take(&mut self.0));
        async {
            self.0 = request.await?.0;
            Ok(())
        }
    }
}

pub(super) fn slices(n: usize, slots: usize) -> (impl Side, impl Side) {
    (several(slots, || SliceSend(vec![1; n])), several(slots, || SliceReceive(vec![1; n])))
}

struct SliceSend(Vec<u8>);
struct SliceReceive(Vec<u8>);

impl Slot for SliceSend {
    fn post(&mut self, world: &Comm) -> impl Future<Output = Result<()>> + Send {
        world.send(other(world), TAG, &self.0[..])
    }
}

impl Slot for SliceReceive {
    fn post(&mut self, world: &Comm) -> impl Future<Output = Result<()>> + Send {
        let request = world.recv_into(other(world), TAG, &mut self.0[..]);
        async { request.await.map(drop) }
    }
}

pub(super) fn packed(n: usize, slots: usize) -> (impl Side, impl Side) {
    let memory = || vec![1; n / RUN * STRIDE];
    (
        several(slots, || Packed { memory: memory(), staged: OwnedSend(vec![1; n]) }),
        several(slots, || Packed { memory: memory(), staged: OwnedReceive(vec![1; n]) }),
    )
}

struct Packed<S> {
    memory: Vec<u8>,
    staged: S,
}

impl Slot for Packed<OwnedSend> {
    fn post(&mut self, world: &Comm) -> impl Future<Output = Result<()>> + Send {
        for (run, spread) in self.staged.0.chunks_exact_mut(RUN).zip(self.memory.chunks_exact(STRIDE)) {
            run.copy_from_slice(&spread[..RUN]);
        }
        self.staged.post(world)
    }
}

impl Slot for Packed<OwnedReceive> {
    fn post(&mut self, world: &Comm) -> impl Future<Output = Result<()>> + Send {
        let request = world.recv_into(other(world), TAG, mem::take(&mut self.staged.0));
        async {
            self.staged.0 = request.await?.0;
            for (spread, run) in self.memory.chunks_exact_mut(STRIDE).zip(self.staged.0.chunks_exact(RUN)) {
                spread[..RUN].copy_from_slice(run);
            }
            Ok(())
        }
    }
}
