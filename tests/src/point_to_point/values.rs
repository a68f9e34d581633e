//! Serde values, streams, and messages whose length the receiver does not know.

use std::collections::BTreeMap;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use futures::future::try_join_all;
use futures::{FutureExt, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use twinrail::{Any, Comm, ErrorKind, NoRank};

use super::{LARGE, MOMENT, SMALL, cases, meet, pattern, refused};

cases! {
    a_ring_needs_no_exchange_of_sizes: 3,
    a_value_that_does_not_decode_is_described: 2,
    a_value_that_does_not_encode_is_not_sent: 1,
    serde_may_call_the_communicator: 1,
    a_stream_keeps_each_senders_order: 3,
    a_stream_takes_only_what_is_consumed: 2,
    a_stream_of_values_outlives_a_bad_one: 2,
    a_stream_ends_at_a_message_of_another_type: 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Particle {
    position: [f32; 3],
    owner: u32,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Order {
    Stop,
    Say(String),
    Index { words: BTreeMap<String, Vec<i128>>, note: Option<String> },
}

async fn a_ring_needs_no_exchange_of_sizes(world: Comm) -> Result<()> {
    let (rank, next, previous) = (world.rank(), (world.rank() + 1) % 3, (world.rank() + 2) % 3);
    let particles = |owner: usize, round: usize| -> Vec<Particle> {
        let count = [0, 1, 777, 50_000][(owner + round) % 4];
        (0..count).map(|index| Particle { position: [index as f32; 3], owner: owner as u32 }).collect()
    };
    for round in 0..4 {
        let received = world.recv::<Particle>(previous, 0);
        world.send(next, 0, particles(rank, round)).await?;
        assert!(received.await?.0 == particles(previous, round));
    }
    let orders = |owner: usize| {
        let words = BTreeMap::from([(format!("größe {owner}"), vec![i128::MIN, 0])]);
        [Order::Stop, Order::Say("é".repeat(LARGE + owner)), Order::Index { words, note: None }]
    };
    for (ours, theirs) in orders(rank).into_iter().zip(orders(previous)) {
        let received = world.recv_value::<Order>(Any, Any);
        world.send_value(next, 1, &ours).await?;
        let (order, status) = received.await?;
        assert!(order == theirs && (status.source, status.tag) == (previous, 1));
    }
    Ok(())
}

async fn a_value_that_does_not_decode_is_described(world: Comm) -> Result<()> {
    #[derive(Serialize)]
    struct Sent {
        width: u32,
        height: u32,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Reordered {
        height: u32,
        width: u32,
    }
    // Nothing; a number and then more; a string that claims 4 GiB; arrays nested without end.
    let damaged = [vec![], vec![1, 2, 3], vec![0xdb, 0xff, 0xff, 0xff, 0xff], vec![0x91u8; 100_000]];

    if world.rank() == 0 {
        world.send_value(1, 4, "text").await?;
        try_join_all(damaged.map(|bytes| world.send(1, 5, bytes))).await?;
        world.send_value(1, 6, &Sent { width: 3, height: 4 }).await?;
        return Ok(());
    }
    let error = refused(world.recv_value::<Order>(Any, Any).await, &["rank 0", "tag 4", "Order", "text", file!()]);
    assert!(matches!(error.kind(), ErrorKind::Undecodable { .. }));
    assert_eq!(error.status().map(|status| (status.source, status.tag, status.len)), Some((0, 4, 5)));
    for bytes in damaged {
        let error = refused(world.recv_value::<serde::de::IgnoredAny>(0, Any).await, &["tag 5"]);
        assert_eq!(error.status().map(|status| status.len), Some(bytes.len()));
    }
    assert_eq!(world.recv_value::<Reordered>(0, Any).await?.0, Reordered { height: 4, width: 3 });
    Ok(())
}

async fn a_value_that_does_not_encode_is_not_sent(world: Comm) -> Result<()> {
    struct Secret;
    impl Serialize for Secret {
        fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            Err(serde::ser::Error::custom("it is classified"))
        }
    }
    refused(world.send_value(0, 0, &Secret).await, &["Secret", "it is classified"]);
    assert_eq!(world.try_probe(Any, Any)?, None);
    Ok(())
}

/// This would deadlock if serde ran under the node's lock.
async fn serde_may_call_the_communicator(world: Comm) -> Result<()> {
    thread_local!(static WORLD: std::cell::RefCell<Option<Comm>> = const { std::cell::RefCell::new(None) });
    fn rails() -> usize {
        WORLD.with_borrow(|world| world.as_ref().expect("set below").stats().rails.len())
    }
    struct Nosy(usize);
    impl Serialize for Nosy {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            rails().serialize(serializer)
        }
    }
    impl<'de> Deserialize<'de> for Nosy {
        fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            Ok(Self(usize::deserialize(deserializer)? + rails()))
        }
    }

    WORLD.set(Some(world.clone()));
    let sent = world.send_value(0, 0, &Nosy(0));
    WORLD.take();
    sent.await?;
    let mut received = world.recv_value::<Nosy>(0, 0);
    let (Nosy(sum), _) = std::future::poll_fn(|context| {
        WORLD.set(Some(world.clone()));
        let poll = received.poll_unpin(context);
        WORLD.take();
        poll
    })
    .await?;
    assert_eq!(sum, 2 * world.stats().rails.len());
    Ok(())
}

async fn a_stream_keeps_each_senders_order(world: Comm) -> Result<()> {
    let message =
        |source: usize, number: usize| pattern(source * 100 + number, if number == 7 { LARGE } else { SMALL });
    if world.rank() != 0 {
        try_join_all((0..50).map(|number| world.send(0, 0, message(world.rank(), number)))).await?;
        return Ok(());
    }
    let (mut stream, mut counts) = (world.incoming::<u8>(Any, 0).take(100), [0; 3]);
    while let Some((bytes, status)) = stream.try_next().await? {
        assert!(bytes == message(status.source, counts[status.source]));
        counts[status.source] += 1;
    }
    assert_eq!(counts, [0, 50, 50]);
    assert!(world.incoming::<u8>(NoRank, 0).next().await.is_none());
    Ok(())
}

async fn a_stream_takes_only_what_is_consumed(world: Comm) -> Result<()> {
    if world.rank() == 0 {
        meet(&world).await?;
        let [first, mut second] = [1u32, 2].map(|number| world.send_synchronous(1, 0, vec![number]));
        first.await?;
        world.sleep(MOMENT).await?;
        assert!((&mut second).now_or_never().is_none());
        meet(&world).await?;
        second.await?;
        return Ok(());
    }
    let mut abandoned = world.incoming::<u32>(0, 0);
    assert!(abandoned.next().now_or_never().is_none());
    meet(&world).await?;
    world.sleep(MOMENT).await?;
    drop(abandoned);
    let mut stream = world.incoming::<u32>(0, 0);
    assert_eq!(stream.try_next().await?.map(|(number, _)| number), Some(vec![1]));
    meet(&world).await?;
    assert_eq!(world.recv::<u32>(0, 0).await?.0, [2]);
    Ok(())
}

async fn a_stream_of_values_outlives_a_bad_one(world: Comm) -> Result<()> {
    if world.rank() == 0 {
        world.send_value(1, 1, &10).await?;
        world.send_value(1, 2, &-1).await?;
        world.send_value(1, 3, &30).await?;
        return Ok(());
    }
    let items: Vec<_> = world.incoming_values::<u8>(0, Any).take(3).collect().await;
    let items =
        items.into_iter().map(|item| item.map(|(value, _)| value).map_err(|error| error.status().map(|it| it.tag)));
    assert_eq!(items.collect::<Vec<_>>(), [Ok(10), Err(Some(2)), Ok(30)]);
    Ok(())
}

async fn a_stream_ends_at_a_message_of_another_type(world: Comm) -> Result<()> {
    if world.rank() == 0 {
        world.send(1, 0, vec![1.5f64]).await?;
        return Ok(());
    }
    let mut stream = world.incoming::<u64>(0, 0);
    refused(stream.next().await.expect("an error comes first"), &["`f64`", "`u64`", file!()]);
    assert!(stream.next().await.is_none());
    assert_eq!(world.recv::<f64>(0, 0).await?.0, [1.5]);
    Ok(())
}
