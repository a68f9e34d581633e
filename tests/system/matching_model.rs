//! The Matcher against a model that scans two lists, on random schedules.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastrand::Rng;
use twinrail_actors::settings::Settings;
use twinrail_actors::{
    Call, Clock, Element, Envelope, ErrorKind, Identity, Node, Outcome, Payload, Receive, RequestId,
};
use twinrail_actors::{Selector, Send, Target, tags};
use twinrail_transports::memory::Block;
use twinrail_transports::simulated::Network;
use twinrail_transports::{Medium, Sweep, in_process::Inboxes};

const RANKS: u32 = 4;
const TAGS: [u64; 4] = [0, 1, 2, tags::RECOVERY | 1];
const EAGER_LIMIT: usize = 64;

/// Its `id` is its place in the order of arrival.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Message {
    id: u64,
    source: u32,
    tag: u64,
    len: usize,
}

impl Message {
    fn bytes(self) -> Vec<u8> {
        (0..self.len).map(|index| (index as u64 * 7 + self.id) as u8).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Want {
    New,
    Into(usize),
    Peek,
    Claim,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Waiting,
    Took(Message),
    Saw(Message),
    TooSmallFor(Message),
    Cancelled,
}

#[derive(Debug)]
struct Posted {
    request: RequestId,
    source: Option<u32>,
    tag: Option<u64>,
    want: Want,
    fate: Fate,
}

impl Posted {
    fn fits(&self, message: &Message) -> bool {
        self.fate == Fate::Waiting
            && self.source.is_none_or(|source| source == message.source)
            && self.tag.map_or(tags::is_user(message.tag), |tag| tag == message.tag)
    }

    /// Completes the receive, and returns whether it took the message.
    fn meet(&mut self, message: Message) -> bool {
        self.fate = match self.want {
            Want::Peek => Fate::Saw(message),
            Want::Into(room) if room < message.len => Fate::TooSmallFor(message),
            _ => Fate::Took(message),
        };
        self.fate == Fate::Took(message)
    }
}

#[derive(Default)]
struct Model {
    /// In the order of posting, until they are collected.
    receives: Vec<Posted>,
    unexpected: Vec<Message>,
}

impl Model {
    fn offer(&mut self, message: Message) {
        if !self.receives.iter_mut().filter(|posted| posted.fits(&message)).any(|posted| posted.meet(message)) {
            self.unexpected.push(message);
            self.unexpected.sort_by_key(|message| message.id);
        }
    }

    fn post(&mut self, mut posted: Posted) {
        if let Some(place) = self.unexpected.iter().position(|message| posted.fits(message))
            && posted.meet(self.unexpected[place])
        {
            self.unexpected.remove(place);
        }
        self.receives.push(posted);
    }
}

/// Real nodes, of which rank 0 receives, and the model of it.
struct Trial {
    random: Rng,
    clock: Arc<AtomicU64>,
    network: Network,
    nodes: Vec<Node>,
    model: Model,
    sent: u64,
    received: u64,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let (mut random, clock) = (Rng::with_seed(seed), Arc::new(AtomicU64::new(0)));
        let (network, inboxes) = (Network::new(seed, clock.clone()), Inboxes::new(RANKS as usize));
        let mut settings = Settings::default();
        (settings.local_eager_limit, settings.in_place) = (EAGER_LIMIT, random.bool());
        let (settings, as_tasks) = (Arc::new(settings), random.bool());
        let start = |rank| {
            let identity = Identity { rank, size: RANKS, job: 1, key: [0; 16], host: "one".into(), one_host: true };
            let medium: Box<dyn Medium> =
                if as_tasks { Box::new(inboxes.medium(rank)) } else { Box::new(network.open_memory(rank)) };
            let mut node = Node::new(identity, settings.clone(), Clock::Virtual(clock.clone()), vec![medium]);
            node.open(0, None);
            node
        };
        let nodes = (0..RANKS).map(start).collect();
        Self { random, clock, network, nodes, model: Model::default(), sent: 0, received: 0 }
    }

    /// Lets the first `ranks` ranks run until nothing moves. The large messages of the others stay on their way.
    fn settle(&mut self, ranks: u32) {
        loop {
            while self.nodes[..ranks as usize].iter_mut().any(|node| node.turn(Sweep::All)) {}
            match self.network.next_arrival() {
                Some(arrival) => self.clock.store(arrival, Relaxed),
                None if self.nodes[..ranks as usize].iter_mut().any(|node| node.turn(Sweep::All)) => {}
                None => return,
            }
            self.network.deliver(&mut Vec::new());
        }
    }

    fn send(&mut self) {
        let (source, tag) = (self.random.u32(..RANKS), TAGS[self.random.usize(..TAGS.len())]);
        let message = Message { id: self.sent, source, tag, len: self.random.usize(..2 * EAGER_LIMIT) };
        self.sent += 1;
        let mut send = Send {
            envelope: Envelope { context: 0, tag, stamp: message.id },
            element: Element::BYTES.name,
            payload: Payload::Given(Block::from_vec(message.bytes())),
            synchronous: self.random.u8(..4) == 0,
            urgent: true,
        };
        self.nodes[source as usize].send(Call::here("send"), 0, &mut send);
        self.settle(1);
        self.model.offer(message);
    }

    fn receive(&mut self, selector: Selector, want: Want) -> RequestId {
        let target = match want {
            Want::New => Target::New,
            Want::Into(room) => Target::Into(Block::from_vec(vec![0u8; room]).into()),
            Want::Peek => Target::Peek,
            Want::Claim => Target::Claim,
        };
        self.nodes[0].receive(
            Call::here("recv"),
            0,
            &mut Receive { selector, element: Element::BYTES, target, tolerates: 0 },
        )
    }

    fn post(&mut self) {
        let source = self.random.bool().then(|| self.random.u32(..RANKS));
        let tag = self.random.bool().then(|| TAGS[self.random.usize(..TAGS.len())]);
        let room = self.random.usize(..4 * EAGER_LIMIT);
        let want = [Want::New, Want::New, Want::Into(room), Want::Peek, Want::Claim][self.random.usize(..5)];
        let request = self.receive(Selector::Matching { source, tag }, want);
        self.model.post(Posted { request, source, tag, want, fate: Fate::Waiting });
    }

    fn cancel(&mut self, place: usize) {
        let posted = &mut self.model.receives[place];
        self.nodes[0].cancel(posted.request);
        if posted.fate == Fate::Waiting {
            posted.fate = Fate::Cancelled;
        }
    }

    fn abandon(&mut self, place: usize) {
        let posted = self.model.receives.remove(place);
        self.nodes[0].abandon(posted.request);
        if let Fate::Took(message) = posted.fate {
            self.model.offer(message);
        }
    }

    fn collect(&mut self, place: usize) {
        self.settle(RANKS);
        let Posted { request, fate, .. } = self.model.receives[place];
        let mut outcome = self.nodes[0].take(request);
        if let Some(Outcome::Claimed(_, claim)) = outcome {
            let request = self.receive(Selector::Claimed(claim), Want::New);
            self.settle(RANKS);
            outcome = self.nodes[0].take(request);
        }
        match (fate, outcome) {
            (Fate::Waiting, None) => return,
            (Fate::Took(message), Some(Outcome::Received(summary, data))) => {
                let (id, source, tag, len) = (summary.stamp, summary.source, summary.tag, summary.len);
                assert_eq!(Message { id, source, tag, len }, message);
                assert_eq!(data.into_block()[..len], message.bytes());
                self.received += 1;
            }
            (Fate::Saw(message), Some(Outcome::Probed(summary))) => assert_eq!(summary.stamp, message.id),
            (Fate::TooSmallFor(message), Some(Outcome::Failed(kind))) => {
                assert!(matches!(*kind, ErrorKind::BufferTooSmall { len, .. } if len == message.len), "{kind}");
            }
            (Fate::Cancelled, Some(Outcome::Cancelled(_))) => {}
            (fate, outcome) => panic!("the model says {fate:?}, the Matcher {outcome:?}"),
        }
        self.model.receives.remove(place);
    }

    fn step(&mut self, sends_in_ten: u8) {
        let place = self.random.choice(0..self.model.receives.len());
        match (self.random.u8(..20), place) {
            (choice, _) if choice < sends_in_ten => self.send(),
            (..10, _) | (_, None) => self.post(),
            (10, Some(place)) => self.cancel(place),
            (11..15, Some(place)) => self.abandon(place),
            (_, Some(place)) => self.collect(place),
        }
        let mut waiting: Vec<u64> = self.nodes[0].unexpected().map(|(_, summary)| summary.stamp).collect();
        waiting.sort_unstable();
        assert_eq!(waiting, self.model.unexpected.iter().map(|message| message.id).collect::<Vec<_>>());
    }
}

#[test]
fn the_matcher_agrees_with_a_naive_model() {
    let mut received = 0;
    for seed in 0..500 {
        println!("seed {seed}");
        let mut trial = Trial::new(seed);
        // Now the receives pile up, now the messages.
        for sends_in_ten in [2, 8, 4, 0] {
            (0..80).for_each(|_| trial.step(sends_in_ten));
        }
        (0..trial.model.receives.len()).rev().for_each(|place| trial.collect(place));
        received += trial.received;
    }
    assert!(received > 5000, "only {received} messages were received");
}
