//! The ways in which data enters and leaves the runtime. Each function here makes a way's sends and its receives.

use std::{iter, mem};

use futures::StreamExt;
use serde::{Deserialize, Serialize};
use twinrail::{Buffer, Comm, Incoming, Layout, Result};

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
    (several(slots, || OwnedSend(vec![1; n].into())), several(slots, || OwnedReceive(vec![1; n])))
}

/// A `Buffer` comes back even from a send between tasks, where a `Vec` would move and have to be made again.
pub(super) struct OwnedSend(pub Buffer<u8>);
pub(super) struct OwnedReceive(pub Vec<u8>);

impl Slot for OwnedSend {
    fn post(&mut self, world: &Comm) -> impl Future<Output = Result<()>> + Send {
        let request = world.send(other(world), TAG, mem::take(&mut self.0));
        async {
            self.0 = request.await?;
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

pub(super) fn values(n: usize, slots: usize) -> (impl Side, impl Side) {
    let particle = |id| Particle { id: id as u32, position: [1.0, 2.0, 3.0] };
    let sends = several(slots, || ValueSend((0..n / size_of::<Particle>()).map(particle).collect()));
    (sends, several(slots, || ValueReceive))
}

#[derive(Serialize, Deserialize)]
struct Particle {
    id: u32,
    position: [f32; 3],
}

struct ValueSend(Vec<Particle>);
struct ValueReceive;

impl Slot for ValueSend {
    fn post(&mut self, world: &Comm) -> impl Future<Output = Result<()>> + Send {
        world.send_value(other(world), TAG, &self.0)
    }
}

impl Slot for ValueReceive {
    fn post(&mut self, world: &Comm) -> impl Future<Output = Result<()>> + Send {
        let request = world.recv_value::<Vec<Particle>>(other(world), TAG);
        async { request.await.map(std::hint::black_box).map(drop) }
    }
}

pub(super) fn strided(n: usize, slots: usize) -> Result<(impl Side, impl Side)> {
    let layout = Layout::strided(0, n / RUN, RUN, STRIDE)?;
    let memory = || (layout.clone(), vec![1; n / RUN * STRIDE]);
    Ok((several(slots, || StridedSend(memory())), several(slots, || StridedReceive(memory()))))
}

struct StridedSend((Layout<u8>, Vec<u8>));
struct StridedReceive((Layout<u8>, Vec<u8>));

impl Slot for StridedSend {
    fn post(&mut self, world: &Comm) -> impl Future<Output = Result<()>> + Send {
        let (layout, memory) = &mut self.0;
        let request = layout.of(mem::take(memory)).map(|view| world.send(other(world), TAG, view));
        async {
            *memory = request?.await?;
            Ok(())
        }
    }
}

impl Slot for StridedReceive {
    fn post(&mut self, world: &Comm) -> impl Future<Output = Result<()>> + Send {
        let (layout, memory) = &mut self.0;
        let request = layout.of(mem::take(memory)).map(|view| world.recv_into(other(world), TAG, view));
        async {
            *memory = request?.await?.0.into_inner();
            Ok(())
        }
    }
}

pub(super) fn packed(n: usize, slots: usize) -> (impl Side, impl Side) {
    let memory = || vec![1; n / RUN * STRIDE];
    (
        several(slots, || Packed { memory: memory(), staged: OwnedSend(vec![1; n].into()) }),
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

pub(super) fn incoming(world: &Comm, n: usize, slots: usize) -> (Vec<OwnedSend>, Streamed) {
    (several(slots, || OwnedSend(vec![1; n].into())), Streamed { stream: world.incoming(other(world), TAG), slots })
}

pub(super) struct Streamed {
    stream: Incoming<u8>,
    slots: usize,
}

impl Side for Streamed {
    async fn one(&mut self, _: &Comm) -> Result<()> {
        self.stream.next().await.expect("a stream ends only after an error").map(drop)
    }

    async fn all(&mut self, world: &Comm) -> Result<()> {
        for _ in 0..self.slots {
            self.one(world).await?;
        }
        Ok(())
    }
}
