//! Synchronous, ready, buffered and persistent operations, and exchanges.

use anyhow::Result;
use futures::FutureExt;
use twinrail::{Comm, ErrorKind, Layout, SendArena};

use super::{LARGE, MOMENT, SMALL, cases, meet, pattern, refused};

cases! {
    a_synchronous_send_waits_for_its_receive: 2,
    a_ready_send_arrives_even_if_the_receive_is_late: 2,
    buffered_sends_fill_and_drain_their_arena: 2,
    an_arena_is_reused_past_a_message_that_waits: 2,
    a_ring_of_exchanges_cannot_deadlock: 3,
    a_dropped_exchange_loses_no_message: 2,
    persistent_requests_keep_their_buffers: 2,
}

async fn a_synchronous_send_waits_for_its_receive(world: Comm) -> Result<()> {
    if world.rank() == 0 {
        let mut plain = world.send_synchronous(1, 0, pattern(0, SMALL));
        let mut persistent = world.persistent_send(1, 0, pattern(1, SMALL)).synchronous().start();
        meet(&world).await?;
        world.sleep(MOMENT).await?;
        assert!((&mut plain).now_or_never().is_none() && (&mut persistent).now_or_never().is_none());
        meet(&world).await?;
        plain.await?;
        persistent.await?;
    } else {
        meet(&world).await?;
        // Looking at a message is not receiving it.
        world.probe(0, 0).await?;
        meet(&world).await?;
        assert_eq!(world.recv::<u8>(0, 0).await?.0, pattern(0, SMALL));
        assert_eq!(world.recv::<u8>(0, 0).await?.0, pattern(1, SMALL));
    }
    Ok(())
}

async fn a_ready_send_arrives_even_if_the_receive_is_late(world: Comm) -> Result<()> {
    for len in [SMALL, LARGE] {
        if world.rank() == 0 {
            meet(&world).await?;
            world.send_ready(1, 0, pattern(0, len)).await?;
            world.send_ready(1, 0, pattern(1, len)).await?;
        } else {
            let ready = world.recv::<u8>(0, 0);
            meet(&world).await?;
            assert!(ready.await?.0 == pattern(0, len));
            world.sleep(MOMENT).await?;
            assert!(world.recv::<u8>(0, 0).await?.0 == pattern(1, len));
        }
    }
    Ok(())
}

async fn buffered_sends_fill_and_drain_their_arena(world: Comm) -> Result<()> {
    let words = |number: u32| (number..).take(LARGE / 4).collect::<Vec<u32>>();
    if world.rank() == 1 {
        meet(&world).await?;
        for number in [0, 1] {
            assert!(world.recv::<u32>(0, 0).await?.0 == words(number));
        }
        assert_eq!(world.recv::<u32>(0, 0).await?.0, [3, 13, 23]);
        return Ok(());
    }
    let arena = SendArena::new(2 * LARGE);
    world.send_buffered(&arena, 1, 0, &words(0)[..])?;
    world.send_buffered(&arena, 1, 0, words(1))?;
    let error = refused(world.send_buffered(&arena, 1, 0, words(2)), &[&LARGE.to_string(), &(2 * LARGE).to_string()]);
    assert_eq!(*error.kind(), ErrorKind::ArenaFull { needed: LARGE, used: 2 * LARGE, capacity: 2 * LARGE });

    let mut flushed = arena.flush();
    assert!((&mut flushed).now_or_never().is_none());
    meet(&world).await?;
    flushed.await?;
    assert_eq!(arena.used(), 0);
    world.send_buffered(&arena, 1, 0, Layout::strided(0, 3, 1, 10)?.of(words(3))?)?;
    Ok(arena.detach().await?)
}

async fn an_arena_is_reused_past_a_message_that_waits(world: Comm) -> Result<()> {
    let arena = SendArena::new(3 * LARGE);
    if world.rank() == 0 {
        world.send_buffered(&arena, 1, 1, pattern(99, LARGE))?;
    }
    for number in 0..10 {
        if world.rank() == 0 {
            world.send_buffered(&arena, 1, 0, pattern(number, LARGE))?;
            while arena.used() > LARGE {
                world.sleep(MOMENT / 10).await?;
            }
        } else {
            assert!(world.recv::<u8>(0, 0).await?.0 == pattern(number, LARGE));
        }
    }
    meet(&world).await?;
    if world.rank() == 1 {
        assert!(world.recv::<u8>(0, 1).await?.0 == pattern(99, LARGE));
    }
    Ok(arena.detach().await?)
}

async fn a_ring_of_exchanges_cannot_deadlock(world: Comm) -> Result<()> {
    let (rank, next, previous) = (world.rank(), (world.rank() + 1) % 3, (world.rank() + 2) % 3);
    for len in [0, SMALL, LARGE] {
        let (bytes, status) = world.send_receive(next, 4, pattern(rank, len).to_vec(), previous, 4).await?;
        assert!(bytes == pattern(previous, len) && (status.source, status.tag) == (previous, 4));
        let mut back = vec![0u8; len];
        world.send_receive_into(previous, 5, bytes, next, 5, &mut back[..]).await?;
        assert!(back == pattern(rank, len));
    }
    Ok(())
}

/// Its receive has completed and its send has not.
async fn a_dropped_exchange_loses_no_message(world: Comm) -> Result<()> {
    if world.rank() == 0 {
        let mut exchange = world.send_receive(1, 0, pattern(0, LARGE), 1, 0);
        meet(&world).await?;
        assert!((&mut exchange).now_or_never().is_none());
        drop(exchange);
        meet(&world).await?;
        assert_eq!(world.recv::<u8>(1, 0).await?.0, pattern(1, SMALL));
    } else {
        world.send(0, 0, pattern(1, SMALL)).await?;
        meet(&world).await?;
        meet(&world).await?;
        assert!(world.recv::<u8>(0, 0).await?.0 == pattern(0, LARGE));
    }
    Ok(())
}

async fn persistent_requests_keep_their_buffers(world: Comm) -> Result<()> {
    let (rank, other) = (world.rank(), 1 - world.rank());
    for len in [SMALL, LARGE] {
        let mut send = world.persistent_send(other, 3, vec![0u8; len]);
        let mut receive = world.persistent_recv(other, 3, vec![0u8; len]);
        let addresses = (send.as_ptr().addr(), receive.as_ptr().addr());
        for round in 0..5 {
            send.copy_from_slice(pattern(2 * round + rank, len));
            let status;
            (send, (receive, status)) = futures::try_join!(send.start(), receive.start())?;
            assert!(receive[..] == *pattern(2 * round + other, len) && status.len == len);
        }
        assert_eq!((send.as_ptr().addr(), receive.as_ptr().addr()), addresses);
    }
    Ok(())
}
