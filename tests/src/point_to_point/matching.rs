//! Which receive gets which message.

use anyhow::Result;
use futures::future::try_join_all;
use twinrail::{Any, Comm, NoRank};

use super::{LARGE, MOMENT, SMALL, cases, meet, pattern};

cases! {
    small_messages_do_not_overtake_large_ones: 2,
    tags_pick_messages_in_any_order: 2,
    the_earliest_receive_that_fits_wins: 2,
    wildcards_name_the_source_and_tag: 4,
    a_rank_sends_to_itself: 2,
    empty_messages_match_like_any_other: 2,
    no_rank_is_an_absent_neighbour: 3,
    a_dropped_receive_loses_no_message: 2,
    a_dropped_send_is_delivered: 2,
}

async fn small_messages_do_not_overtake_large_ones(world: Comm) -> Result<()> {
    let messages = || (0..40).map(|number| pattern(number, [LARGE, SMALL, 0, 20_000][number % 4]));
    for receives_first in [true, false] {
        if world.rank() == 0 {
            meet(&world).await?;
            let sends: Vec<_> = messages().map(|message| world.send(1, 0, message)).collect();
            meet(&world).await?;
            try_join_all(sends).await?;
        } else {
            let post = || messages().map(|_| world.recv::<u8>(0, 0)).collect::<Vec<_>>();
            let early = receives_first.then(post);
            meet(&world).await?;
            meet(&world).await?;
            let received = try_join_all(early.unwrap_or_else(post)).await?;
            assert!(received.iter().map(|(bytes, _)| bytes).eq(messages()));
        }
    }
    Ok(())
}

async fn tags_pick_messages_in_any_order(world: Comm) -> Result<()> {
    let messages = [(0, LARGE), (7, SMALL), (u32::MAX, LARGE), (1 << 31, SMALL)];
    if world.rank() == 0 {
        try_join_all(messages.map(|(tag, len)| world.send(1, tag, pattern(tag as usize, len)))).await?;
        return Ok(());
    }
    for (tag, len) in messages.into_iter().rev() {
        let (bytes, status) = world.recv::<u8>(0, tag).await?;
        assert!(bytes == pattern(tag as usize, len));
        assert_eq!((status.source, status.tag, status.len), (0, tag, len));
    }
    Ok(())
}

async fn the_earliest_receive_that_fits_wins(world: Comm) -> Result<()> {
    if world.rank() == 0 {
        meet(&world).await?;
        for (number, tag) in [5, 5, 5, 6, 5].into_iter().enumerate() {
            world.send(1, tag, vec![number]).await?;
        }
        return Ok(());
    }
    // The signal's receive comes first, so that no wildcard takes the signal.
    let met = world.send_receive(0, super::SIGNAL, Vec::<u8>::new(), 0, super::SIGNAL);
    let receives =
        [world.recv::<usize>(0, 6), world.recv(Any, 5), world.recv(0, Any), world.recv(0, 5), world.recv(Any, Any)];
    met.await?;
    let numbers: Vec<_> = try_join_all(receives).await?.into_iter().map(|(number, _)| number[0]).collect();
    assert_eq!(numbers, [3, 0, 1, 2, 4]);
    Ok(())
}

async fn wildcards_name_the_source_and_tag(world: Comm) -> Result<()> {
    let message =
        |source: usize, tag: u32| pattern(source * 100 + tag as usize, if tag % 9 == 4 { LARGE } else { SMALL });
    if world.rank() != 0 {
        try_join_all((0..30).map(|tag| world.send(0, tag, message(world.rank(), tag)))).await?;
        return Ok(());
    }
    let mut next_tags = [0; 4];
    for _ in 0..90 {
        let (bytes, status) = world.recv::<u8>(Any, Any).await?;
        assert_eq!(status.tag, next_tags[status.source]);
        assert!(bytes == message(status.source, status.tag));
        next_tags[status.source] += 1;
    }
    assert_eq!(next_tags, [0, 30, 30, 30]);
    Ok(())
}

async fn a_rank_sends_to_itself(world: Comm) -> Result<()> {
    let me = world.rank();
    for len in [0, SMALL, LARGE] {
        let sent = world.send(me, 1, pattern(me, len));
        let (bytes, status) = world.recv::<u8>(Any, Any).await?;
        assert!(bytes == pattern(me, len) && status.source == me);
        sent.await?;

        let received = world.recv_into(me, 2, vec![0u8; len]);
        world.send_synchronous(me, 2, bytes).await?;
        assert!(received.await?.0 == pattern(me, len));
    }
    Ok(())
}

async fn empty_messages_match_like_any_other(world: Comm) -> Result<()> {
    if world.rank() == 0 {
        world.send(1, 1, Vec::<f64>::new()).await?;
        world.send(1, 2, &[0.0f64; 0][..]).await?;
        world.send_synchronous(1, 3, Vec::<f64>::new()).await?;
        return Ok(());
    }
    let (values, status) = world.recv::<f64>(0, Any).await?;
    assert_eq!((values, status.tag, status.len), (vec![], 1, 0));
    let mut untouched = [7.0f64];
    let (_, status) = world.recv_into(0, Any, &mut untouched[..]).await?;
    assert_eq!((untouched, status.tag, status.len), ([7.0], 2, 0));
    assert_eq!(world.recv_into(0, Any, Vec::<f64>::new()).await?.1.tag, 3);
    Ok(())
}

async fn no_rank_is_an_absent_neighbour(world: Comm) -> Result<()> {
    assert_eq!(world.send(NoRank, 0, vec![1u8]).await?, Some(vec![1]));
    world.send_synchronous(NoRank, 0, &[1u8][..]).await?;
    let (values, status) = world.recv::<u8>(NoRank, Any).await?;
    assert_eq!((values.len(), status.len), (0, 0));
    assert_eq!(world.probe(NoRank, 0).await?, status);
    assert_eq!(world.try_probe(NoRank, 0)?, Some(status));
    assert_eq!(world.matched_probe(NoRank, 0).await?.recv::<u8>().await?, (vec![], status));

    let rank = world.rank();
    let (left, right) = (rank.checked_sub(1), (rank < 2).then_some(rank + 1));
    let (halo, _) = world.send_receive_into(right, 0, vec![rank], left, 0, vec![99]).await?;
    assert_eq!(halo, [left.unwrap_or(99)]);
    Ok(())
}

/// The receive is dropped before its message comes, while it comes, and after it has come.
async fn a_dropped_receive_loses_no_message(world: Comm) -> Result<()> {
    for (len, patience) in [SMALL, LARGE].into_iter().flat_map(|len| (0..3).map(move |patience| (len, patience))) {
        if world.rank() == 0 {
            meet(&world).await?;
            let sends = [world.send(1, 0, pattern(1, len)), world.send(1, 0, pattern(2, len))];
            meet(&world).await?;
            try_join_all(sends).await?;
            continue;
        }
        let mut doomed = Some(world.recv_into(0, 0, vec![0u8; len + 5]));
        doomed.take_if(|_| patience == 0);
        meet(&world).await?;
        meet(&world).await?;
        if patience == 2 {
            world.sleep(MOMENT).await?;
        }
        drop(doomed);
        for number in [1, 2] {
            assert!(world.recv::<u8>(0, 0).await?.0 == pattern(number, len), "{len} bytes, patience {patience}");
        }
    }
    Ok(())
}

async fn a_dropped_send_is_delivered(world: Comm) -> Result<()> {
    for len in [SMALL, LARGE] {
        if world.rank() == 0 {
            drop(world.send(1, 0, pattern(len, len).to_vec()));
        } else {
            world.sleep(MOMENT).await?;
            assert!(world.recv::<u8>(0, 0).await?.0 == pattern(len, len));
        }
    }
    Ok(())
}
