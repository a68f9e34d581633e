//! What streams, arenas and exchanges do when a rank fails or finishes.

use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use twinrail::simulation::Fault;
use twinrail::{Any, Comm, ErrorKind, Job, SendArena};

const LARGE: usize = 300_000;

fn failed_rank<T>(result: twinrail::Result<T>) -> Option<usize> {
    if let ErrorKind::PeerFailed { rank, .. } = result.err()?.kind() { Some(*rank) } else { None }
}

/// Runs four ranks, of which 2 dies after 1 ms and 3 after 2 ms, and checks that the others succeed.
fn with_two_deaths(survivor: impl AsyncFn(Comm) -> Result<()> + Clone) -> Result<()> {
    let kills = [2, 3].map(|rank| Fault::kill(rank).after(Duration::from_millis(rank as u64 - 1)));
    let report = Job::builder().ranks(4).seed(1).keep_going().faults(kills).run(|world: Comm| async move {
        if world.rank() < 2 { survivor(world).await } else { Ok(world.sleep(Duration::from_secs(9)).await?) }
    });
    report.outcomes.into_iter().take(2).collect()
}

#[test]
fn a_stream_from_any_rank_reports_each_death_once_and_goes_on() -> Result<()> {
    with_two_deaths(async |world| {
        if world.rank() == 1 {
            world.sleep(Duration::from_secs(2)).await?;
            return Ok(world.send_value(0, 0, "still here").await?);
        }
        let (mut any, one) = (world.incoming_values::<String>(Any, 0), world.incoming::<u8>(3, 1));
        assert_eq!(any.by_ref().take(2).map(failed_rank).collect::<Vec<_>>().await, [Some(2), Some(3)]);
        assert_eq!(any.next().await.transpose()?.map(|(text, _)| text), Some("still here".into()));
        assert_eq!(one.map(failed_rank).collect::<Vec<_>>().await, [Some(3)]);
        Ok(())
    })
}

#[test]
fn a_flush_reports_a_buffered_send_that_failed() -> Result<()> {
    with_two_deaths(async |world| {
        let arena = SendArena::new(LARGE);
        world.send_buffered(&arena, 2, 0, vec![0u8; LARGE])?;
        assert_eq!(failed_rank(arena.flush().await), Some(2));
        assert_eq!(failed_rank(world.send_buffered(&arena, 2, 0, [0u8])), Some(2));
        assert_eq!(arena.used(), 0);
        Ok(arena.detach().await?)
    })
}

#[test]
fn an_exchange_whose_send_fails_takes_no_message() -> Result<()> {
    with_two_deaths(async |world| {
        let other = 1 - world.rank();
        world.send(other, 0, [7u8]).await?;
        assert_eq!(failed_rank(world.send_receive(3, 0, vec![0u8; LARGE], other, 0).await), Some(3));
        assert_eq!(world.recv::<u8>(other, 0).await?.0, [7]);
        assert_eq!(failed_rank(world.probe(2, 0).await), Some(2));
        assert_eq!(failed_rank(world.try_matched_probe(2, 0)), Some(2));
        Ok(())
    })
}

#[test]
fn ranks_finish_although_nobody_receives_their_buffered_sends() -> Result<()> {
    let report = Job::builder().ranks(2).seed(1).run(|world: Comm| async move {
        let arena = SendArena::new(LARGE);
        world.send_buffered(&arena, 1 - world.rank(), 0, vec![0u8; LARGE]).map(|()| arena)
    });
    assert_eq!(report.into_result()?.len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_stream_ends_with_its_rank() -> Result<()> {
    let listen = |world: Comm| async move { anyhow::Ok(tokio::spawn(world.incoming::<u8>(Any, Any).count())) };
    for listener in twinrail::spawn(2, listen).await? {
        assert_eq!(listener.await?, 0);
    }

    let (sender, mut listeners) = tokio::sync::mpsc::unbounded_channel();
    let job = Job::builder().ranks(2).spawn(|world: Comm| async move {
        anyhow::ensure!(world.rank() == 0, "rank 1 gives up");
        let items: Vec<_> = world.incoming::<u8>(Any, Any).take(5).map(failed_rank).collect().await;
        Ok(sender.send(items)?)
    });
    job.await?;
    assert_eq!(listeners.recv().await, Some(vec![Some(1)]));
    Ok(())
}

#[test]
fn of_twenty_jobs_in_parallel_only_the_wrong_one_fails() {
    let job = |number: usize| {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(twinrail::spawn(4, move |world: Comm| async move {
            let (rank, next, previous) = (world.rank(), (world.rank() + 1) % 4, (world.rank() + 3) % 4);
            let (heard, _) = world.send_receive(next, 0, [number, rank], previous, 0).await?;
            assert!(heard == [number, previous] && (number, rank) != (11, 2), "a false assertion");
            world.barrier().await
        }))
    };
    let threads: Vec<_> = (0..20).map(|number| std::thread::spawn(move || job(number))).collect();
    for (number, thread) in threads.into_iter().enumerate() {
        match thread.join() {
            Ok(result) => assert!(number != 11 && result.is_ok(), "job {number}: {result:?}"),
            Err(panic) => {
                assert_eq!(
                    (number, &panic.downcast::<String>().unwrap()[..]),
                    (11, "rank 2 panicked: a false assertion")
                );
            }
        }
    }
}
