//! What happens while a long eager message is half way in.

use futures::FutureExt;
use twinrail::simulation::{Fault, now};

use super::*;

const LEN: usize = 200 * KIB;

/// Rank 0 sends a long message and a short one at 100 ms. The long one takes 16 ms.
fn slowly<F: Future<Output = Result<()>> + 'static>(job: Simulation, receiver: fn(Comm) -> F) -> Report<(), Error> {
    job.rails(1).fault(Fault::rate(100_000_000)).run(move |world: Comm| async move {
        circulate(&world, 1, 8).await?;
        if world.rank() == 1 {
            return receiver(world).await;
        }
        world.sleep(ms(100) - now()).await?;
        world.send(1, 0, contents(1, LEN)).await?;
        assert!(now() < ms(101), "the message is eager");
        world.send(1, 0, contents(2, 8)).await?;
        world.sleep(ms(100)).await
    })
}

async fn half_way(world: &Comm) -> Result<()> {
    world.sleep(ms(108) - now()).await?;
    let received = world.stats().rails.iter().map(|rail| rail.bytes_received as usize).sum();
    assert!((LEN / 4..3 * LEN / 4).contains(&received), "{received} bytes have come");
    Ok(())
}

async fn both_in_order(world: &Comm) -> Result<()> {
    let (long, short) = (world.recv::<u8>(0, 0), world.recv::<u8>(0, 0));
    assert!(long.await?.0 == contents(1, LEN) && short.await?.0 == contents(2, 8));
    Ok(())
}

#[test]
fn a_receive_that_comes_half_way_gets_all_of_it() {
    _ = succeeded(slowly(job(2), |world| async move {
        half_way(&world).await?;
        both_in_order(&world).await
    }));
}

#[test]
fn the_next_receive_gets_the_message_of_one_that_is_dropped_half_way() {
    _ = succeeded(slowly(job(2), |world| async move {
        let mut dropped = world.recv_into(0, 0, vec![0u8; LEN + 5]);
        half_way(&world).await?;
        assert!((&mut dropped).now_or_never().is_none());
        drop(dropped);
        both_in_order(&world).await
    }));
}

#[test]
fn a_buffer_that_is_too_small_loses_nothing() {
    _ = succeeded(slowly(job(2), |world| async move {
        let error = world.recv_into(0, 0, vec![0u8; LEN - 1]).await.unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::BufferTooSmall { len: LEN, .. }), "{error}");
        both_in_order(&world).await
    }));
}

#[test]
fn no_receive_gets_half_a_message_from_a_rank_that_died() {
    for posted_first in [slowly_dying::<true>, slowly_dying::<false>] {
        posted_first().outcomes.remove(1).unwrap();
    }
}

fn slowly_dying<const POSTED_FIRST: bool>() -> Report<(), Error> {
    let (cut, kill) = (Fault::cut().after(ms(101)), Fault::kill(0).after(ms(120)));
    slowly(job(2).keep_going().faults([cut, kill]), |world| async move {
        let early = POSTED_FIRST.then(|| world.recv::<u8>(0, 0));
        world.sleep(ms(115) - now()).await?;
        assert_eq!(world.stats().peers[0].messages_received, 2, "the long message has begun");
        assert_eq!(failure(early.unwrap_or_else(|| world.recv(0, 0)).await).0, 0);
        Ok(())
    })
}
