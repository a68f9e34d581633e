//! Each kind of buffer, on each side.

use anyhow::Result;
use twinrail::{Buffer, Bytes, Comm, Layout, RawBuffer};

use super::{LARGE, SMALL, cases, pattern};

cases! {
    owned_buffers_come_back: 2,
    pieces_of_one_buffer_travel_separately: 2,
    random_layouts_meet_random_layouts: 2,
    a_short_message_fills_the_start_of_a_layout: 2,
    raw_buffers_are_used_in_place: 2,
    a_truncating_receive_writes_nothing_past_its_end: 2,
}

async fn owned_buffers_come_back(world: Comm) -> Result<()> {
    for len in [SMALL, LARGE] {
        let message = pattern(len, len);
        if world.rank() == 0 {
            let (vector, buffer) = (message.to_vec(), Buffer::from(message));
            let addresses = (vector.as_ptr().addr(), buffer.as_ptr().addr());
            if let Some(vector) = world.send(1, 0, vector).await? {
                assert!(vector == message && vector.as_ptr().addr() == addresses.0);
            }
            let buffer = world.send(1, 0, buffer).await?;
            assert!(buffer == message && buffer.as_ptr().addr() == addresses.1);
            assert!(world.send(1, 0, Bytes::from_static(message)).await?.as_ptr() == message.as_ptr());
        } else {
            let mut buffer = Buffer::<u8>::zeroed(len);
            let address = buffer.as_ptr().addr();
            for _ in 0..3 {
                buffer.fill(0);
                (buffer, _) = world.recv_into(0, 0, buffer).await?;
                assert!(buffer == message && buffer.as_ptr().addr() == address);
            }
        }
    }
    Ok(())
}

async fn pieces_of_one_buffer_travel_separately(world: Comm) -> Result<()> {
    let (rank, other) = (world.rank(), 1 - world.rank());
    for len in [SMALL, LARGE] {
        let mut middle = Buffer::from(vec![rank as u16; 3 * len]);
        let address = middle.as_ptr().addr();
        let received = world.recv_into(other, 0, middle.split_to(len));
        let sent = world.send(other, 0, middle.split_off(len));
        middle.fill(9);
        let whole = Buffer::concat([received.await?.0, middle, sent.await?]).into_vec();
        assert!(whole == [other as u16, 9, rank as u16].map(|value| vec![value; len]).concat());
        assert_eq!(whole.as_ptr().addr(), address);
    }
    Ok(())
}

/// A layout that picks `len` elements, and their places.
fn random_layout(random: &mut fastrand::Rng, len: usize) -> Result<(Layout<u32>, Vec<usize>)> {
    if random.bool() {
        let run = [1, 2, 3, 60][random.usize(..4)];
        let (first, stride) = (random.usize(..5), run + random.usize(..3));
        let places = (0..len).map(|index| first + index / run * stride + index % run);
        return Ok((Layout::strided(first, len / run, run, stride)?, places.collect()));
    }
    let (mut runs, mut end, mut left) = (Vec::new(), 0, len);
    while left > 0 {
        let (start, run) = (end + random.usize(..9), random.usize(..=left.min(50)));
        (end, left) = (start + run, left - run);
        runs.push(start..end);
    }
    random.shuffle(&mut runs);
    Ok((Layout::indexed(runs.clone())?, runs.into_iter().flatten().collect()))
}

async fn random_layouts_meet_random_layouts(world: Comm) -> Result<()> {
    for seed in 0..48 {
        let mut random = fastrand::Rng::with_seed(seed);
        let len = [0, 60, 6000, 60_000][seed as usize % 4];
        let ((from, sources), (into, targets)) = (random_layout(&mut random, len)?, random_layout(&mut random, len)?);
        let (sender, receiver) = (random.usize(..4), random.usize(..4));
        if world.rank() == 0 {
            let memory: Vec<u32> = (0..from.extent() as u32).collect();
            match sender {
                0 => assert!(world.send(1, 0, from.of(memory.clone())?).await? == memory),
                1 => assert!(world.send(1, 0, from.of(Buffer::from(&memory[..]))?).await? == memory),
                2 => world.send(1, 0, from.of(&memory[..])?).await?,
                _ => _ = world.send(1, 0, Vec::from_iter(sources.iter().map(|&place| place as u32))).await?,
            }
            continue;
        }
        let mut memory = vec![u32::MAX; into.extent() + 2];
        let mut expected = memory.clone();
        targets.iter().zip(sources).for_each(|(&target, source)| expected[target] = source as u32);
        match receiver {
            0 => memory = world.recv_into(0, 0, into.of(memory)?).await?.0.into_inner(),
            1 => memory = world.recv_into(0, 0, into.of(Buffer::from(memory))?).await?.0.into_inner().into(),
            2 => _ = world.recv_into(0, 0, into.of(&mut memory[..])?).await?,
            _ => into.unpack(&world.recv(0, 0).await?.0, &mut memory)?,
        }
        assert!(memory == expected, "seed {seed}");
    }
    Ok(())
}

async fn a_short_message_fills_the_start_of_a_layout(world: Comm) -> Result<()> {
    let column = Layout::strided(1, 3, 1, 2)?;
    let (me, mut grid) = (world.rank(), vec![0i32; 6]);
    world.send_receive_into(me, 0, vec![7i32, 8], me, 0, column.of(&mut grid[..])?).await?;
    assert_eq!(grid, [0, 7, 0, 8, 0, 0]);
    let (view, _) = world.send_receive_into(me, 0, vec![5i32], me, 0, column.of(grid)?).await?;
    assert_eq!(view.into_inner(), [0, 5, 0, 8, 0, 0]);
    Ok(())
}

async fn raw_buffers_are_used_in_place(world: Comm) -> Result<()> {
    for len in [0, SMALL, LARGE] {
        let pairs = Layout::strided(0, len / 2, 2, 4)?;
        let mut memory = if world.rank() == 0 { pattern(0, 2 * len).to_vec() } else { vec![0; 2 * len] };
        // SAFETY: `memory` holds both, and is left alone until both requests have completed, one after the other.
        let (front, spread) = unsafe {
            let start = memory.as_mut_ptr();
            (RawBuffer::new(start, len), RawBuffer::with_layout(start, &pairs))
        };
        if world.rank() == 0 {
            world.send(1, 0, front).await?;
            world.send(1, 0, spread).await?;
            continue;
        }
        world.recv_into(0, 0, spread).await?;
        world.recv_into(0, 0, front).await?;
        let sent = pattern(0, 2 * len);
        let second = (0..len).map(|at| sent[at / 2 * 4 + at % 2]);
        let first = (len..2 * len).map(|at| if at % 4 < 2 { sent[at / 4 * 2 + at % 4] } else { 0 });
        assert!(memory.into_iter().eq(second.chain(first)), "{len} bytes");
    }
    Ok(())
}

async fn a_truncating_receive_writes_nothing_past_its_end(world: Comm) -> Result<()> {
    for (len, room) in [(SMALL, 0), (SMALL, SMALL - 1), (LARGE, 0), (LARGE, 10), (LARGE, LARGE - 1), (SMALL, LARGE)] {
        if world.rank() == 0 {
            world.send(1, 0, pattern(room, len)).await?;
            continue;
        }
        let mut memory = vec![0; LARGE + 1];
        // SAFETY: `memory` holds `room` bytes, and is left alone until the receive has completed.
        let buffer = unsafe { RawBuffer::new(memory.as_mut_ptr(), room) };
        let (_, status) = world.recv_into(0, 0, buffer.truncating()).await?;
        let (written, rest) = memory.split_at(len.min(room));
        assert!(status.len == len && written == pattern(room, written.len()), "{len} bytes into {room}");
        assert!(rest.iter().all(|&byte| byte == 0), "{len} bytes into {room}");
    }
    Ok(())
}
