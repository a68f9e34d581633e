//! The ring on its own, with a third mapping through which to inspect and damage it.

use std::sync::atomic::Ordering::SeqCst;

use super::ring::{Corrupt, FIRST_TRACK, Reader, Writer};
use super::*;

fn ring(capacity: usize) -> (Writer, Reader, Region) {
    let (memory, file) = Region::create(ring::footprint(capacity)).unwrap();
    let attach = || Region::attach(file.as_fd(), 0).unwrap();
    (Writer::new(memory), Reader::new(attach(), MAX_PACKET), attach())
}

fn push(writer: &mut Writer, bytes: &[u8]) -> bool {
    writer.push(bytes.len(), |room| room.copy_from_slice(bytes))
}

#[test]
fn records_survive_growth_and_wrapping_at_every_fill_level() {
    for seed in 0..20 {
        let (mut writer, mut reader, _) = ring(Options::MIN_RING_SIZE);
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut written, mut read) = (seed << 32, seed << 32);
        for _ in 0..100 {
            for _ in 0..random.usize(..50) {
                let pushed = push(&mut writer, &numbered(written));
                assert!(pushed || written > read, "an empty ring refused a record");
                written += u64::from(pushed);
            }
            let check = |bytes: &[u8]| {
                assert!(bytes == numbered(read));
                read += 1;
            };
            let most = random.usize(..50);
            assert!(reader.drain(most, check).unwrap() == most || read == written);
        }
    }
}

#[test]
fn stamps_wrap_after_four_gibibytes() {
    let (mut writer, mut reader, _) = ring(Options::MIN_RING_SIZE);
    for number in 0..(5_u64 << 30) / MAX_PACKET as u64 {
        assert!(writer.push(MAX_PACKET, |room| room[..8].copy_from_slice(&number.to_le_bytes())));
        assert_eq!(reader.drain(2, |bytes| assert_eq!(bytes[..8], number.to_le_bytes())), Ok(1));
    }
}

#[test]
fn a_ring_that_is_read_promptly_stays_on_its_first_track() {
    let (mut writer, mut reader, memory) = ring(Options::MIN_RING_SIZE);
    for _ in 0..1000 {
        assert!(push(&mut writer, &[1; 1100]));
        assert_eq!(reader.drain(2, |_| {}), Ok(1));
    }
    assert!((2 * FIRST_TRACK..memory.len()).step_by(8).all(|offset| memory.word(offset).load(SeqCst) == 0));
}

#[test]
fn an_old_payload_that_looks_like_a_header_is_not_delivered() {
    let (mut writer, mut reader, _) = ring(FIRST_TRACK);
    // Each word is the header that would be valid in its place one lap later.
    let forged: Vec<u64> = (1..128).map(|word| (FIRST_TRACK as u64 + 8 * word + 1) << 32 | 3).collect();
    assert!(push(&mut writer, bytemuck::cast_slice(&forged)));
    assert_eq!(reader.drain(2, |_| {}), Ok(1));
    for _ in 0..100 {
        assert!(push(&mut writer, b"real"));
        assert_eq!(reader.drain(2, |bytes| assert_eq!(bytes, b"real")), Ok(1));
    }
}

#[test]
fn impossible_lengths_are_refused() {
    let jump = |track: usize| 1 << 31 | track as u32;
    let too_long = [FIRST_TRACK as u32 - 7, MAX_PACKET as u32 + 1, 1 << 30, u32::MAX];
    for length in too_long.into_iter().chain([0, 64, 5000, 2 * Options::MIN_RING_SIZE].map(jump)) {
        let (_, mut reader, memory) = ring(Options::MIN_RING_SIZE);
        memory.word(FIRST_TRACK).store(1 << 32 | u64::from(length), SeqCst);
        assert_eq!(reader.drain(1, |_| panic!("delivered")), Err(Corrupt { position: 0, length }));
    }
}
