//! Requests without an executor, and under tokio's timeouts.

use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use tokio::time::timeout;
use twinrail::{Any, Comm, NoRank, SendArena};
use twinrail_tests::point_to_point::pattern;

const LARGE: usize = 300_000;

#[tokio::test]
async fn every_request_can_be_tested_and_waited_for() -> Result<()> {
    fn blocking(world: &Comm) -> Result<()> {
        let (other, arena) = (1 - world.rank(), SendArena::new(LARGE));
        let (mut probe, mut matched) = (world.probe(other, 1), world.matched_probe(other, 1));
        let (mut value, mut sent) =
            (world.recv_value::<String>(other, 2), world.persistent_send(other, 3, pattern(3, LARGE)).start());
        let mut exchange = world.send_receive(other, 4, pattern(4, LARGE), other, 5);
        world.send_buffered(&arena, other, 6, pattern(6, LARGE))?;
        let mut flush = arena.flush();
        assert!(!(probe.test() || matched.test() || value.test() || sent.test() || exchange.test() || flush.test()));
        world.barrier().wait()?;

        world.send(other, 1, [1u8]).wait()?;
        world.send_value(other, 2, "two").wait()?;
        world.send(other, 5, [5u8]).wait()?;
        for tag in [3, 4, 6] {
            assert!(world.recv::<u8>(other, tag).wait()?.0 == pattern(tag as usize, LARGE));
        }
        while !(probe.test() && matched.test() && value.test() && sent.test() && exchange.test() && flush.test()) {
            std::thread::yield_now();
        }
        assert_eq!(probe.wait()?.len, 1);
        assert_eq!(matched.wait()?.recv::<u8>().wait()?.0, [1]);
        assert_eq!((value.wait()?.0, sent.wait()?.len(), exchange.wait()?.0), ("two".into(), LARGE, vec![5]));
        Ok(flush.wait()?)
    }
    twinrail::spawn(2, |world| async { tokio::task::spawn_blocking(move || blocking(&world)).await? }).await.map(drop)
}

#[tokio::test]
async fn a_timeout_loses_nothing() -> Result<()> {
    const BRIEF: Duration = Duration::from_millis(1);
    let rank = |world: Comm| async move {
        let (mut kept, mut stream) = (world.recv::<u8>(Any, 0), world.incoming::<u8>(Any, 0));
        assert!(timeout(BRIEF, world.recv::<u8>(Any, 0)).await.is_err());
        assert!(timeout(BRIEF, world.matched_probe(Any, 0)).await.is_err());
        assert!(timeout(BRIEF, &mut kept).await.is_err());
        assert!(timeout(BRIEF, stream.next()).await.is_err());
        for number in [1u8, 2] {
            world.send(0, 0, [number]).await?;
        }
        assert_eq!((stream.next().await.unwrap()?.0, kept.await?.0), (vec![2], vec![1]));
        anyhow::Ok(())
    };
    twinrail::spawn(1, rank).await.map(drop)
}

#[tokio::test]
async fn the_value_of_an_absent_neighbour_is_none() -> Result<()> {
    let rank = |world: Comm| async move {
        world.send_value(NoRank, 0, "nobody hears this").await?;
        assert_eq!(world.recv_value::<Option<String>>(NoRank, 0).await?.0, None);
        let error = world.recv_value::<String>(NoRank, 0).await.unwrap_err();
        assert!(error.to_string().contains("receive an `Option`"), "{error}");
        anyhow::Ok(())
    };
    twinrail::spawn(1, rank).await.map(drop)
}

#[tokio::test]
async fn statuses_count_in_the_ranks_of_their_communicator() -> Result<()> {
    let rank = |world: Comm| async move {
        let Some(pair) = world.split_by_ranks(&[2, 0]).await? else { return Ok(()) };
        let other = 1 - pair.rank();
        pair.send_value(other, 0, "no number").await?;
        assert_eq!(pair.probe(Any, Any).await?.source, other);
        let error = pair.matched_probe(other, 0).await?.recv_value::<u8>().await.unwrap_err();
        assert_eq!(error.status().map(|status| status.source), Some(other));
        assert_eq!(error.bytes(), Some(&b"\xa9no number"[..]));
        anyhow::Ok(())
    };
    twinrail::spawn(3, rank).await.map(drop)
}
