//! A mistake gets an error that names the values, loses no message, and leaves the communicator usable.

use anyhow::Result;
use futures::StreamExt;
use twinrail::{Any, Comm, ErrorKind, Layout, SendArena};

use super::{LARGE, SMALL, cases, meet, pattern, refused};

cases! {
    a_rank_out_of_range: 2,
    another_element_type: 2,
    bytes_match_any_type: 2,
    a_buffer_that_is_too_small: 2,
    both_sides_of_an_exchange_are_wrong: 2,
}

async fn a_rank_out_of_range(world: Comm) -> Result<()> {
    // The last is rank 1 if it is cut to 32 bits.
    for rank in [2, usize::MAX - 1, (1 << 32) + 1] {
        let phrases = [&format!("no rank {rank} in a communicator of 2"), file!()];
        let byte = &[0u8][..];
        let error = refused(world.send(rank, 0, byte).await, &phrases);
        assert_eq!(*error.kind(), ErrorKind::InvalidRank { rank, size: 2 });
        refused(world.send_synchronous(rank, 0, byte).await, &phrases);
        refused(world.send_ready(rank, 0, byte).await, &phrases);
        refused(world.send_buffered(&SendArena::new(1000), rank, 0, byte), &phrases);
        refused(world.send_value(rank, 0, "text").await, &phrases);
        refused(world.send_receive(rank, 0, byte, Any, 0).await, &phrases);
        refused(world.send_receive(1 - world.rank(), 0, byte, rank, 0).await, &phrases);
        refused(world.persistent_send(rank, 0, byte).start().await, &phrases);
        refused(world.recv::<u8>(rank, 0).await, &phrases);
        refused(world.recv_into(rank, 0, vec![0u8]).await, &phrases);
        refused(world.recv_value::<String>(rank, 0).await, &phrases);
        refused(world.probe(rank, 0).await, &phrases);
        refused(world.try_probe(rank, 0), &phrases);
        refused(world.matched_probe(rank, 0).await, &phrases);
        refused(world.try_matched_probe(rank, 0), &phrases);
        let mut stream = world.incoming::<u8>(rank, 0);
        refused(stream.next().await.expect("an error comes first"), &phrases);
        assert!(stream.next().await.is_none());
    }
    meet(&world).await?;
    assert_eq!(world.try_probe(Any, 0)?, None, "a refused call sent something");
    Ok(())
}

async fn another_element_type(world: Comm) -> Result<()> {
    for len in [0, SMALL, LARGE] {
        if world.rank() == 0 {
            world.send(1, 0, vec![1.5f64; len]).await?;
            continue;
        }
        let error = refused(world.recv::<u64>(0, 0).await, &["`f64`", "`u64`", "rank 0", file!()]);
        assert!(matches!(error.kind(), ErrorKind::TypeMismatch { sent: "f64", wanted: "u64", .. }));
        refused(world.recv_into(0, 0, vec![0i64; len]).await, &["`f64`", "`i64`"]);
        refused(world.recv_value::<Vec<f64>>(0, 0).await, &["`f64`", "serde value"]);
        refused(world.matched_probe(0, 0).await?.recv::<f32>().await, &["`f64`", "`f32`"]);
        assert!(world.recv::<f64>(0, 0).await?.0 == vec![1.5; len]);
    }
    Ok(())
}

async fn bytes_match_any_type(world: Comm) -> Result<()> {
    for len in [SMALL, LARGE] {
        let (words, bytes) = (vec![0x0101_0101u32; len], vec![1u8; 4 * len]);
        if world.rank() == 0 {
            world.send(1, 0, words).await?;
            world.send(1, 0, bytes).await?;
            world.send(1, 0, vec![1u8; 4 * len + 1]).await?;
            continue;
        }
        assert!(world.recv::<u8>(0, 0).await?.0 == bytes);
        assert!(world.recv::<u32>(0, 0).await?.0 == words);
        refused(world.recv::<u32>(0, 0).await, &[&format!("{} bytes", 4 * len + 1), "whole number of `u32`"]);
        assert_eq!(world.recv::<u8>(0, 0).await?.1.len, 4 * len + 1);
    }
    Ok(())
}

async fn a_buffer_that_is_too_small(world: Comm) -> Result<()> {
    for len in [SMALL, LARGE] {
        if world.rank() == 0 {
            world.send(1, 0, pattern(0, len)).await?;
            continue;
        }
        let phrases = [&format!("sent {len} bytes")[..], &format!("holds {}", len - 1)];
        let mut short = vec![7u8; len - 1];
        refused(world.recv_into(0, 0, &mut short[..]).await, &phrases);
        assert!(short.iter().all(|&byte| byte == 7));
        refused(world.recv_into(0, 0, short).await, &phrases);
        refused(world.recv_into(0, 0, Layout::strided(0, len - 1, 1, 2)?.of(vec![0u8; 2 * len])?).await, &phrases);
        assert!(world.recv_into(0, 0, vec![0u8; len]).await?.0 == pattern(0, len));
    }
    Ok(())
}

/// Neither send can complete, so the errors must not wait for them.
async fn both_sides_of_an_exchange_are_wrong(world: Comm) -> Result<()> {
    let other = 1 - world.rank();
    refused(world.send_receive_into(other, 0, pattern(0, LARGE), other, 0, vec![0u8; 1]).await, &["holds 1"]);
    meet(&world).await?;
    assert!(world.recv::<u8>(other, 0).await?.0 == pattern(0, LARGE));
    Ok(())
}
