//! What each rank of a random job does, checking every message as it arrives.

use std::rc::Rc;

use fastrand::Rng;
use futures::future::{Either, FutureExt, LocalBoxFuture, TryFutureExt, select, try_join, try_join_all};
use twinrail::{Any, Cancellation, Comm, ErrorKind, Layout, Result, Source, Status, Tag, op};

use super::super::{contents, ms, us};
use super::plan::{Message, Plan, up_to};

pub async fn run(world: Comm, plan: Rc<Plan>) -> Result<()> {
    let mut random = Rng::with_seed(plan.seed << 8 | world.rank() as u64);
    for (round, messages) in plan.rounds.iter().enumerate() {
        // Messages may arrive before their communicator exists.
        let world = if round == 1 { world.duplicate().await? } else { world.clone() };
        let outgoing = messages.iter().filter(|message| message.from == world.rank());
        let expected = messages.iter().filter(|message| message.to == world.rank()).copied().collect();
        let receiver = Receiver { world: &world, plan: &plan, expected, random: random.fork(), has_seen_death: false };
        try_join(send(&world, &plan, outgoing, random.fork()), receiver.run()).await?;
        // It also keeps the next round's messages from this round's wildcards.
        let len = [1, 1, 50, 5000][(plan.seed as usize / 4 + round) % 4];
        match plan.victim {
            None => add_up(&world, len).await?,
            Some(_) => _ = excuse(&plan, add_up(&world.shrink().await?, len).await)?,
        }
    }
    if plan.rounds.len() == 3 {
        take_back_a_send(&world, &mut random).await?;
    }
    Ok(())
}

async fn take_back_a_send(world: &Comm, random: &mut Rng) -> Result<()> {
    world.barrier().await?;
    let send = world.send_synchronous(random.usize(..world.size()), 0, contents(0, 3000));
    world.sleep(up_to(random, ms(1))).await?;
    assert!(matches!(send.cancel().await?, Cancellation::Cancelled(_)), "no receive can have matched it");
    world.barrier().await?;
    assert!(world.try_probe(Any, Any)?.is_none(), "a cancelled message is still there");
    Ok(())
}

async fn add_up(comm: &Comm, len: usize) -> Result<()> {
    let sums = comm
        .all_reduce((0..len).map(|index| index << comm.rank()).map(|it| it as u64).collect::<Vec<_>>(), op::Sum)
        .await?;
    assert!(sums.into_iter().eq((0..len as u64).map(|index| index * ((1 << comm.size()) - 1))), "a sum is wrong");
    Ok(())
}

/// Turns the victim's failure into `None`.
fn excuse<T>(plan: &Plan, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::PeerFailed { rank, .. } if Some(*rank) == plan.victim) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// No send waits for another, so the receivers may take them in any order.
async fn send(world: &Comm, plan: &Plan, messages: impl Iterator<Item = &Message>, mut random: Rng) -> Result<()> {
    let mut sends: Vec<LocalBoxFuture<'_, Result<()>>> = Vec::new();
    for &Message { id, to, tag, len, .. } in messages {
        if random.u8(..3) == 0 {
            world.sleep(up_to(&mut random, ms(2))).await?;
        }
        let bytes = contents(id, len);
        let send = match random.u8(..5) {
            0 => world.send(to, tag, &bytes[..]).boxed_local(),
            1 => world.send_synchronous(to, tag, bytes).map(|sent| sent.map(drop)).boxed_local(),
            2 if len > 0 && len < 20_000 => {
                let spaced: Vec<u8> = bytes.iter().flat_map(|&byte| [byte, 0]).collect();
                world.send(to, tag, Layout::strided(0, len, 1, 2)?.of(spaced)?).map(|sent| sent.map(drop)).boxed_local()
            }
            _ => world.send(to, tag, bytes).map(|sent| sent.map(drop)).boxed_local(),
        };
        let may_fail = plan.victim == Some(to);
        if random.u8(..8) > 0 {
            sends.push(send.map(move |sent| if may_fail { excuse(plan, sent).map(drop) } else { sent }).boxed_local());
        }
    }
    try_join_all(sends).await.map(drop)
}

/// A source and a tag; `None` is the wildcard.
#[derive(Clone, Copy, Debug)]
struct Selector(Option<usize>, Option<u32>);

impl Selector {
    fn fits(self, message: &Message) -> bool {
        self.0.is_none_or(|from| from == message.from) && self.1.is_none_or(|tag| tag == message.tag)
    }
}

type Receive = LocalBoxFuture<'static, Result<(Vec<u8>, Status)>>;

struct Receiver<'a> {
    world: &'a Comm,
    plan: &'a Plan,
    /// What has yet to be received, in the order of sending.
    expected: Vec<Message>,
    random: Rng,
    has_seen_death: bool,
}

impl Receiver<'_> {
    async fn run(mut self) -> Result<()> {
        while let Some(&Message { from, tag, .. }) = self.random.choice(&self.expected) {
            if self.random.u8(..4) == 0 {
                self.world.sleep(up_to(&mut self.random, ms(2))).await?;
            }
            let names_source = self.has_seen_death || self.random.bool();
            let selector = Selector(names_source.then_some(from), self.random.bool().then_some(tag));
            if self.random.u8(..3) == 0 {
                self.race_a_timer(selector).await?;
                continue;
            }
            let count = self.random.usize(1..=self.expected.iter().filter(|message| selector.fits(message)).count());
            for receive in (0..count).map(|_| self.post(selector)).collect::<Vec<_>>() {
                self.check(selector, receive.await)?;
            }
        }
        Ok(())
    }

    fn post(&mut self, selector: Selector) -> Receive {
        let source: Source = selector.0.map_or(Any.into(), Into::into);
        let tag: Tag = selector.1.map_or(Any.into(), Into::into);
        if self.random.u8(..5) == 0 {
            return self.world.matched_probe(source, tag).and_then(|message| message.recv::<u8>()).boxed_local();
        }
        if self.random.bool() {
            return self.world.recv::<u8>(source, tag).boxed_local();
        }
        let longest = self.expected.iter().filter(|message| selector.fits(message)).map(|message| message.len).max();
        let trim = |(mut bytes, status): (Vec<u8>, Status)| {
            assert!(bytes.split_off(status.len).iter().all(|&byte| byte == 0xee), "bytes past the message changed");
            (bytes, status)
        };
        self.world.recv_into(source, tag, vec![0xee_u8; longest.unwrap()]).map(move |it| it.map(trim)).boxed_local()
    }

    /// Drops the receive if the timer wins, which must lose nothing.
    async fn race_a_timer(&mut self, selector: Selector) -> Result<()> {
        let timer = self.world.sleep(up_to(&mut self.random, ms(1)) + us(1));
        match select(timer, self.post(selector)).await {
            Either::Left(_) => Ok(()),
            Either::Right((received, _)) => self.check(selector, received),
        }
    }

    fn check(&mut self, selector: Selector, received: Result<(Vec<u8>, Status)>) -> Result<()> {
        let may_fail = selector.0.is_none() || selector.0 == self.plan.victim;
        let Some((bytes, status)) = (if may_fail { excuse(self.plan, received)? } else { Some(received?) }) else {
            self.has_seen_death = true;
            self.expected.retain(|message| Some(message.from) != self.plan.victim);
            return Ok(());
        };
        if self.has_seen_death && Some(status.source) == self.plan.victim {
            // An earlier one was lost with its sender, so all that is known is that this one was sent.
            let is_it = |sent: &Message| sent.len == bytes.len() && contents(sent.id, sent.len) == bytes;
            assert!(self.plan.rounds[0].iter().any(is_it), "{status:?} was never sent");
            return Ok(());
        }
        let due = self.expected.iter().position(|message| message.from == status.source && selector.fits(message));
        let message = self.expected.remove(due.unwrap_or_else(|| panic!("{status:?} came twice, or was never sent")));
        assert_eq!((status.tag, status.len), (message.tag, message.len), "{selector:?} should have got {message:?}");
        assert!(bytes == contents(message.id, message.len), "{message:?} is damaged");
        Ok(())
    }
}
