//! A cancel says which way it went, and never succeeds once the message has been matched.

use anyhow::{Result, bail};
use twinrail::Cancellation::{Cancelled, Completed};
use twinrail::{Any, Buffer, Comm, ErrorKind};

use super::{LARGE, SMALL, cases, meet, pattern, refused};

cases! {
    an_unmatched_receive_is_cancelled: 2,
    a_matched_receive_is_not_cancelled: 2,
    an_unmatched_send_is_cancelled: 2,
    a_matched_send_is_not_cancelled: 2,
    both_sides_agree_on_racing_cancels: 2,
}

async fn an_unmatched_receive_is_cancelled(world: Comm) -> Result<()> {
    if world.rank() == 0 {
        meet(&world).await?;
        return Ok(world.send(1, 0, [5u32]).await?);
    }
    assert_eq!(world.recv::<u32>(Any, 0).cancel().await?, Cancelled(()));
    assert_eq!(world.recv_value::<u32>(0, 0).cancel().await?, Cancelled(()));
    assert_eq!(world.recv_into(0, 0, vec![1u32, 2]).cancel().await?, Cancelled(vec![1, 2]));
    let mut asked = world.recv::<u32>(0, 0);
    asked.request_cancel();
    assert_eq!(*refused(asked.await, &["cancelled"]).kind(), ErrorKind::Cancelled);
    let Cancelled(again) = world.persistent_recv(0, 0, vec![0u32]).start().cancel().await? else { bail!("it matched") };
    meet(&world).await?;
    assert_eq!(again.start().await?.0[..], [5]);
    Ok(())
}

/// The large message's bytes are still on their way.
async fn a_matched_receive_is_not_cancelled(world: Comm) -> Result<()> {
    for len in [SMALL, 8 << 20] {
        if world.rank() == 0 {
            world.send(1, 0, pattern(0, len)).await?;
            continue;
        }
        world.probe(0, 0).await?;
        let Completed((bytes, _)) = world.recv_into(0, 0, vec![0u8; len]).cancel().await? else { bail!("cancelled") };
        assert!(bytes == pattern(0, len));
    }
    Ok(())
}

async fn an_unmatched_send_is_cancelled(world: Comm) -> Result<()> {
    if world.rank() == 1 {
        meet(&world).await?;
        assert_eq!(world.recv::<u8>(0, Any).await?.0, [9]);
        return Ok(());
    }
    for len in [0, SMALL, LARGE] {
        let message = pattern(0, len);
        assert!(world.send_synchronous(1, 0, Buffer::from(message)).cancel().await? == Cancelled(message.into()));
        assert!(world.send_synchronous(1, 0, message.to_vec()).cancel().await? == Cancelled(Some(message.into())));
        assert!(world.send_synchronous(0, 0, message).cancel().await? == Cancelled(()));
    }
    let Cancelled(kept) = world.persistent_send(1, 0, pattern(1, LARGE)).start().cancel().await? else { bail!("sent") };
    assert!(kept[..] == *pattern(1, LARGE));
    assert_eq!(world.try_probe(0, Any)?, None);
    meet(&world).await?;
    Ok(world.send(1, 0, [9u8]).await?)
}

/// A matched probe counts as a match, though no byte has moved.
async fn a_matched_send_is_not_cancelled(world: Comm) -> Result<()> {
    if world.rank() == 0 {
        let send = world.send(1, 0, pattern(0, LARGE));
        meet(&world).await?;
        let cancel = send.cancel();
        meet(&world).await?;
        assert_eq!(cancel.await?, Completed(()));
    } else {
        let message = world.matched_probe(0, 0).await?;
        meet(&world).await?;
        meet(&world).await?;
        assert!(message.recv::<u8>().await?.0 == pattern(0, LARGE));
    }
    Ok(())
}

/// Exactly the messages whose sends were not cancelled arrive, however the receives are cancelled meanwhile.
async fn both_sides_agree_on_racing_cancels(world: Comm) -> Result<()> {
    const END: u32 = 200;
    let mut random = fastrand::Rng::with_seed(world.rank() as u64);
    let mut pause = || world.sleep(std::time::Duration::from_micros(random.u64(..100)));
    let message = |tag: u32| pattern(tag as usize, [SMALL, LARGE][tag as usize % 2]);
    let mut delivered = Vec::new();
    if world.rank() == 0 {
        for tag in 0..END {
            let send = world.send_synchronous(1, tag, message(tag));
            pause().await?;
            if send.cancel().await? == Completed(()) {
                delivered.push(tag);
            }
        }
        world.send(1, END, bytemuck::cast_slice::<u32, u8>(&delivered)).await?;
        return Ok(());
    }
    loop {
        let receive = world.recv::<u8>(0, Any);
        pause().await?;
        match receive.cancel().await? {
            Cancelled(()) => pause().await?,
            Completed((bytes, status)) if status.tag == END => {
                assert_eq!(bytes, bytemuck::cast_slice::<u32, u8>(&delivered));
                return Ok(());
            }
            Completed((bytes, status)) => {
                assert!(bytes == message(status.tag));
                delivered.push(status.tag);
            }
        }
    }
}
