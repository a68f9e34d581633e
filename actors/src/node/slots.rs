//! Where a node keeps its actors: each in a slot, with its address and mailbox.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::task::{Context, Poll, Waker};

use actix::dev::Envelope;
use actix::dev::channel::{self, AddressReceiver};
use actix::{Actor, Addr};
use futures::StreamExt;

use crate::Time;

/// Names one actor. Once it has stopped, the id names nothing, even if the slot is used again.
pub(crate) struct Id<A> {
    pub index: u32,
    generation: u32,
    actor: PhantomData<fn() -> A>,
}

impl<A> Clone for Id<A> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A> Copy for Id<A> {}

impl<A> PartialEq for Id<A> {
    fn eq(&self, other: &Self) -> bool {
        (self.index, self.generation) == (other.index, other.generation)
    }
}

impl<A> Eq for Id<A> {}

impl<A> Hash for Id<A> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.index, self.generation).hash(state);
    }
}

impl<A> fmt::Debug for Id<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.index, self.generation)
    }
}

pub(crate) struct Slot<A: Actor> {
    /// `None` while its handler runs, and once it has stopped.
    pub actor: Option<Box<A>>,
    generation: u32,
    /// The messages in its mailbox.
    pub queued: u32,
    /// Made on first use: most actors only ever get messages in place.
    mailbox: Option<(Addr<A>, AddressReceiver<A>)>,
    /// When it is next told `Tick`.
    pub alarm: Time,
    /// Whether it is in line to be told `Flush`.
    pub flush_due: bool,
}

impl<A: Actor> Slot<A> {
    pub fn address(&mut self) -> &Addr<A> {
        let unbounded = || {
            let (sender, receiver) = channel::channel(0);
            (Addr::new(sender), receiver)
        };
        &self.mailbox.get_or_insert_with(unbounded).0
    }

    pub fn next_envelope(&mut self) -> Option<Envelope<A>> {
        let (_, receiver) = self.mailbox.as_mut()?;
        let Poll::Ready(envelope) = receiver.poll_next_unpin(&mut Context::from_waker(Waker::noop())) else {
            return None;
        };
        self.queued -= 1;
        envelope
    }
}

/// All actors of one kind.
pub(crate) struct Slots<A: Actor> {
    slots: Vec<Slot<A>>,
    vacant: Vec<u32>,
}

impl<A: Actor> Default for Slots<A> {
    fn default() -> Self {
        Self { slots: Vec::new(), vacant: Vec::new() }
    }
}

impl<A: Actor> Slots<A> {
    /// Takes a slot for an actor that is about to start.
    pub fn reserve(&mut self) -> Id<A> {
        let index = self.vacant.pop().unwrap_or_else(|| {
            // Most kinds have one actor per node, and a process may have thousands of nodes.
            self.slots.reserve_exact(usize::from(self.slots.is_empty()));
            let slot =
                Slot { actor: None, generation: 0, queued: 0, mailbox: None, alarm: Time::NEVER, flush_due: false };
            self.slots.push(slot);
            self.slots.len() as u32 - 1
        });
        self.id_at(index)
    }

    /// The id of whichever actor has this slot now.
    pub fn id_at(&self, index: u32) -> Id<A> {
        Id { index, generation: self.slots[index as usize].generation, actor: PhantomData }
    }

    #[inline(always)]
    pub fn get(&mut self, id: Id<A>) -> Option<&mut Slot<A>> {
        self.slots.get_mut(id.index as usize).filter(|slot| slot.generation == id.generation)
    }

    /// Frees the slot of an actor that has stopped, and drops its mail.
    pub fn vacate(&mut self, id: Id<A>) {
        let slot = &mut self.slots[id.index as usize];
        while slot.queued > 0 && slot.next_envelope().is_some() {}
        (slot.generation, slot.alarm, slot.flush_due) = (slot.generation.wrapping_add(1), Time::NEVER, false);
        self.vacant.push(id.index);
    }

    /// The actors that are not running a handler.
    pub fn idle(&self) -> impl Iterator<Item = &A> {
        self.slots.iter().filter_map(|slot| slot.actor.as_deref())
    }

    pub fn idle_mut(&mut self) -> impl Iterator<Item = &mut A> {
        self.slots.iter_mut().filter_map(|slot| slot.actor.as_deref_mut())
    }
}
