//! The node as actix's context: how a message gets to an actor's handler.

use std::any::Any;
use std::mem;
use std::panic::{self, AssertUnwindSafe};

use actix::dev::{Envelope, EnvelopeProxy, OneshotSender, ToEnvelope};
use actix::{Actor, ActorContext, ActorState, Handler, Message};

use super::observer::ActorKind;
use super::{Id, Node, Slots};
use crate::ErrorKind;
use crate::endpoint::Endpoint;
use crate::matcher::Matcher;
use crate::supervisor::VfragSupervisor;
use crate::transport::Transport;
use crate::vfrag::Vfrag;

/// The user's message that a delivery is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flow {
    /// Its sender.
    pub source: u32,
    /// Its receiver.
    pub destination: u32,
    /// Its place among the messages from `source` to `destination`.
    pub number: u64,
}

/// A message between actors. It may borrow, because it is nearly always handled in place.
pub(crate) trait Letter: Message<Result = ()> {
    const NAME: &'static str;
    /// Whether its delivery is worth a tracing event.
    const TRACED: bool = true;
    /// The form in which it waits in a mailbox.
    type Owned: Message<Result = ()> + Send + 'static;

    fn into_owned(self) -> Self::Owned;

    /// The user's message that it is about, on the node of `rank`.
    fn flow(&self, _rank: u32) -> Option<Flow> {
        None
    }
}

/// Makes a type a [`Letter`]. One that borrows says how it becomes owned; one about a user's message says which.
///
/// The letters of a short message only point to their contents, because a processor stalls when it copies a structure
/// that it has just written. Each is a stand-in `for` a letter that can wait in a mailbox.
macro_rules! letter {
    (for $name:ident: $type:ty => $static:ty, owned: $owned:expr $(, flow: $flow:expr)?) => {
        letter!(@impl $name, $type, $static, $owned $(, $flow)?);
    };
    (untraced $name:ident<'_>, owned: $owned:expr) => {
        letter!(@impl $name, $name<'_>, $name<'static>, $owned; TRACED = false);
    };
    (untraced $name:ident) => {
        letter!(@impl $name, $name, $name, |letter| letter; TRACED = false);
    };
    ($name:ident $(, flow: $flow:expr)?) => {
        letter!(@impl $name, $name, $name, |letter| letter $(, $flow)?);
    };
    ($name:ident<'_>, owned: $owned:expr $(, flow: $flow:expr)?) => {
        letter!(@impl $name, $name<'_>, $name<'static>, $owned $(, $flow)?);
    };
    (@impl $name:ident, $type:ty, $static:ty, $owned:expr $(, $flow:expr)? $(; TRACED = $traced:expr)?) => {
        impl actix::Message for $type {
            type Result = ();
        }

        impl $crate::node::Letter for $type {
            const NAME: &'static str = stringify!($name);
            $(const TRACED: bool = $traced;)?
            type Owned = $static;

            #[inline(always)]
            fn into_owned(self) -> $static {
                let convert: fn(Self) -> $static = $owned;
                convert(self)
            }

            $(#[inline(always)]
            fn flow(&self, rank: u32) -> Option<$crate::node::Flow> {
                let find: fn(&Self, u32) -> Option<$crate::node::Flow> = $flow;
                find(self, rank)
            })?
        }
    };
}
pub(crate) use letter;

/// The alarm that the actor set has rung.
pub(crate) struct Tick;
letter!(Tick);

/// No mail is left: send what has piled up.
pub(crate) struct Flush;
letter!(Flush);

/// An actor that lives in a node.
pub(crate) trait Resident: Actor<Context = Node> + Send {
    fn slots(node: &mut Node) -> &mut Slots<Self>;
    fn erase(id: Id<Self>) -> AnyId;
}

/// What a panic in an actor's handler leads to.
pub(crate) trait Recover {
    /// Returns whether the actor has dealt with it. If not, the rank fails.
    fn recover(&mut self, _: &mut Node) -> bool {
        false
    }
}

macro_rules! residents {
    ($($field:ident: $actor:ident),+) => {
        #[derive(Default)]
        pub(crate) struct Residents {
            $(pub $field: Slots<$actor>,)+
        }

        /// The id of an actor of any kind, or of the program that calls the node.
        #[derive(Clone, Copy, Debug)]
        pub(crate) enum AnyId {
            Program,
            $($actor(Id<$actor>),)+
        }

        impl AnyId {
            pub(super) fn describe(self) -> (ActorKind, u32) {
                match self {
                    Self::Program => (ActorKind::Program, 0),
                    $(Self::$actor(id) => (ActorKind::$actor, id.index),)+
                }
            }

            /// Handles the first message in the actor's mailbox.
            fn open_mail(self, node: &mut Node) {
                match self {
                    Self::Program => {}
                    $(Self::$actor(id) => node.open_mail(id),)+
                }
            }
        }

        $(impl Resident for $actor {
            #[inline(always)]
            fn slots(node: &mut Node) -> &mut Slots<Self> {
                &mut node.residents.$field
            }

            #[inline(always)]
            fn erase(id: Id<Self>) -> AnyId {
                AnyId::$actor(id)
            }
        })+
    };
}

residents!(matchers: Matcher, endpoints: Endpoint, vfrags: Vfrag, supervisors: VfragSupervisor, transports: Transport);

/// Acts on the actor whose handler is running.
impl ActorContext for Node {
    fn stop(&mut self) {
        self.stopping = true;
    }

    fn terminate(&mut self) {
        self.stop();
    }

    fn state(&self) -> ActorState {
        if self.stopping { ActorState::Stopping } else { ActorState::Running }
    }
}

struct Queued<M>(Option<M>);

impl<A: Actor<Context = Node> + Handler<M>, M: Message> EnvelopeProxy<A> for Queued<M> {
    fn handle(&mut self, actor: &mut A, node: &mut Node) {
        if let Some(message) = self.0.take() {
            actor.handle(message, node);
        }
    }
}

impl<A, M> ToEnvelope<A, M> for Node
where
    A: Actor<Context = Node> + Handler<M>,
    M: Message<Result = ()> + Send + 'static,
{
    fn pack(message: M, _never_awaited: Option<OneshotSender<()>>) -> Envelope<A> {
        Envelope::with_proxy(Box::new(Queued(Some(message))))
    }
}

impl Node {
    /// Starts an actor, which learns its own id.
    pub(crate) fn start<A: Resident + Recover>(&mut self, make: impl FnOnce(Id<A>, &mut Self) -> A) -> Id<A> {
        let id = A::slots(self).reserve();
        let actor = Box::new(make(id, self));
        self.run(id, actor, A::started);
        id
    }

    /// Delivers a message: in place if the actor is idle and has no mail, or else through its mailbox. A message for an
    /// actor that has stopped is dropped.
    #[inline(always)]
    pub(crate) fn tell<A, M>(&mut self, to: Id<A>, message: M)
    where
        A: Resident + Recover + Handler<M> + Handler<M::Owned>,
        M: Letter,
    {
        if M::TRACED && self.is_traced() {
            self.trace(A::erase(to), M::NAME, message.flow(self.identity.rank));
        }
        let in_place = self.in_place;
        let Some(slot) = A::slots(self).get(to) else { return };
        match slot.actor.take_if(|_| in_place && slot.queued == 0) {
            Some(actor) => self.run(to, actor, |actor, node| _ = Handler::<M>::handle(actor, message, node)),
            None => {
                std::hint::cold_path();
                self.post(to, message.into_owned());
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn post<A: Resident + Handler<M>, M: Message<Result = ()> + Send + 'static>(&mut self, to: Id<A>, message: M) {
        let Some(slot) = A::slots(self).get(to) else { return };
        slot.queued += 1;
        slot.address().do_send(message);
        self.ready.push_back(A::erase(to));
    }

    /// Handles messages from mailboxes, in the order in which they were sent, until none is left.
    #[inline]
    pub(super) fn open_all_mail(&mut self) {
        while let Some(id) = self.ready.pop_front() {
            id.open_mail(self);
        }
    }

    #[inline(never)]
    fn open_mail<A: Resident + Recover>(&mut self, id: Id<A>) {
        let Some(slot) = A::slots(self).get(id) else { return };
        if let (Some(mut envelope), Some(actor)) = (slot.next_envelope(), slot.actor.take()) {
            self.run(id, actor, |actor, node| envelope.handle(actor, node));
        }
    }

    pub(crate) fn has_mail<A: Resident>(&mut self, id: Id<A>) -> bool {
        A::slots(self).get(id).is_some_and(|slot| slot.queued > 0)
    }

    /// Runs a handler on an actor that is out of its slot, and puts it back. A handler stops its actor last of all.
    #[inline(always)]
    fn run<A: Resident + Recover>(&mut self, id: Id<A>, mut actor: Box<A>, handler: impl FnOnce(&mut A, &mut Self)) {
        let caller = mem::replace(&mut self.current, A::erase(id));
        if let Err(panic) = panic::catch_unwind(AssertUnwindSafe(|| handler(&mut actor, self))) {
            self.crashed(&mut *actor, panic);
        }
        self.current = caller;
        if self.stopping {
            self.retire(id, *actor);
        } else if let Some(slot) = A::slots(self).get(id) {
            // The slot is empty. Forgetting that spares every delivery the code to drop an actor.
            mem::forget(slot.actor.replace(actor));
        }
    }

    #[inline(never)]
    fn retire<A: Resident>(&mut self, id: Id<A>, mut actor: A) {
        self.stopping = false;
        A::slots(self).vacate(id);
        actor.stopped(self);
    }

    #[cold]
    fn crashed(&mut self, actor: &mut dyn Recover, panic: Box<dyn Any + Send>) {
        let (name, _) = self.current.describe();
        let problem = format!("a {name} actor panicked: {}", crate::panic_message(&*panic));
        crate::log!(WARN, rank = self.identity.rank, "{problem}");
        if !actor.recover(self) {
            self.fail(ErrorKind::Broken(problem.into()));
        }
    }
}
