//! Looking at a message before receiving it.

use anyhow::Result;
use futures::FutureExt;
use futures::future::try_join_all;
use twinrail::{Any, Buffer, Comm};

use super::{LARGE, MOMENT, SMALL, cases, meet, pattern};

cases! {
    a_probe_leaves_its_message_queued: 2,
    trying_a_probe_never_waits: 2,
    a_matched_message_is_hidden_from_other_receives: 2,
    a_dropped_message_returns_to_its_place: 2,
}

async fn a_probe_leaves_its_message_queued(world: Comm) -> Result<()> {
    for len in [0, SMALL, LARGE] {
        if world.rank() == 0 {
            world.sleep(MOMENT).await?;
            world.send(1, 8, vec![2.5f32; len]).await?;
            continue;
        }
        let status = world.probe(Any, Any).await?;
        assert_eq!((status.source, status.tag, status.len, status.count::<f32>()), (0, 8, 4 * len, len));
        assert_eq!(world.probe(0, 8).await?, status);
        let (values, received) = world.recv_into(0, 8, Buffer::<f32>::zeroed(len)).await?;
        assert!(values == vec![2.5; len] && received == status);
    }
    Ok(())
}

async fn trying_a_probe_never_waits(world: Comm) -> Result<()> {
    if world.rank() == 0 {
        meet(&world).await?;
        world.send(1, 1, pattern(0, LARGE)).await?;
        return Ok(());
    }
    assert_eq!(world.try_probe(Any, 1)?, None);
    assert!(world.try_matched_probe(Any, 1)?.is_none());
    meet(&world).await?;
    while world.try_probe(Any, 1)?.is_none() {
        world.sleep(MOMENT / 10).await?;
    }
    assert_eq!(world.try_probe(0, 2)?, None);
    let message = world.try_matched_probe(0, 1)?.expect("the probe left it");
    assert_eq!(world.try_probe(Any, Any)?, None);
    assert!(message.recv::<u8>().await?.0 == pattern(0, LARGE));
    Ok(())
}

async fn a_matched_message_is_hidden_from_other_receives(world: Comm) -> Result<()> {
    for len in [SMALL, LARGE] {
        if world.rank() == 0 {
            let sends = [0, 1, 2].map(|number| world.send(1, 0, pattern(number, len)));
            world.send_value(1, 1, "a value").await?;
            try_join_all(sends).await?;
            continue;
        }
        let (first, second) = (world.matched_probe(Any, 0), world.matched_probe(Any, 0));
        assert!(world.recv::<u8>(Any, 0).await?.0 == pattern(2, len));
        let (first, second) = (first.await?, second.await?);
        let status = second.status();
        assert!(second.recv_into(vec![0u8; status.len]).await? == (pattern(1, len).to_vec(), status));
        assert!(first.recv::<u8>().await?.0 == pattern(0, len));
        assert_eq!(world.matched_probe(0, 1).await?.recv_value::<String>().await?.0, "a value");
    }
    Ok(())
}

async fn a_dropped_message_returns_to_its_place(world: Comm) -> Result<()> {
    for len in [SMALL, LARGE] {
        if world.rank() == 0 {
            let sends = [0, 1].map(|number| world.send(1, 0, pattern(number, len)));
            meet(&world).await?;
            try_join_all(sends).await?;
            meet(&world).await?;
            continue;
        }
        meet(&world).await?;
        drop(world.matched_probe(0, 0));
        drop(world.matched_probe(0, 0).await?);
        drop(world.matched_probe(0, 0).await?.recv::<u8>());
        let first = world.matched_probe(0, 0).await?;
        assert!(world.recv::<u8>(0, 0).await?.0 == pattern(1, len));
        let mut waiting = world.recv::<u8>(0, 0);
        assert!((&mut waiting).now_or_never().is_none());
        drop(first);
        assert!(waiting.await?.0 == pattern(0, len));
        meet(&world).await?;
    }
    Ok(())
}
