//! Bad settings, bad batches, and callers that are not sound ranks of the job.

use std::sync::atomic::Ordering::SeqCst;

use super::*;

/// Greets rank 1 by hand, as the rank that `from` is, and returns the connection.
fn call(from: &SharedMemory, greeting: &Greeting, memory: &OwnedFd) -> Connection {
    let Ok(Attempt::Done(connection)) = Connection::open(&from.local.key.address(1).unwrap()) else { panic!() };
    assert!(matches!(connection.greet(greeting, memory.as_fd()), Ok(Attempt::Done(()))));
    connection
}

#[test]
fn a_corrupt_ring_is_named_and_others_still_work() {
    let [a, mut b, mut c] = job();
    let (memory, file) = Region::create(ring::footprint(ring::FIRST_TRACK)).unwrap();
    memory.word(ring::FIRST_TRACK).store(1 << 32 | 999_999, SeqCst);
    let _connection = call(&a, &a.local.greeting(1, 0), &file);
    let error = b.receive(Sweep::All, &mut |_| panic!("delivered")).unwrap_err().to_string();
    assert!(error.contains("from rank 0") && error.contains("999999"), "{error}");
    assert_eq!(b.reopen().unwrap_err().to_string(), error);
    post(&mut c, 1, b"sound");
    assert_eq!(take(&mut b, 1), [Heard::Record(2, b"sound".into())]);
}

#[test]
fn a_greeting_from_another_job_is_ignored() {
    let ([a, mut b], [stranger]) = (job(), job());
    let (memory, file) = Region::create(ring::footprint(ring::FIRST_TRACK)).unwrap();
    assert!(ring::Writer::new(memory).push(1, |_| {}));
    let connection = call(&a, &stranger.local.greeting(1, 0), &file);
    assert_eq!(sweep(&mut b, Sweep::All), []);
    until(|| matches!(connection.silence(), Ok(Attempt::Gone)));
}

#[test]
fn memory_that_is_short_or_could_shrink_is_refused() {
    let unsealed = rustix::fs::memfd_create(c"test", rustix::fs::MemfdFlags::CLOEXEC).unwrap();
    rustix::fs::ftruncate(&unsealed, 1 << 20).unwrap();
    for file in [unsealed, Region::create(64).unwrap().1] {
        let [a, mut b] = job();
        let _connection = call(&a, &a.local.greeting(1, 0), &file);
        assert_eq!(b.receive(Sweep::All, &mut |_| {}).unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}

#[test]
fn bad_requests_get_clear_errors() {
    let [mut a] = job();
    let error = a.send(batch(&Address::Rank(0), MAX_PACKET + 1), &mut |_| {}).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidInput);
    let error = SharedMemory::open(a.local.key.0, 0, &Options::default()).err().unwrap();
    assert!(error.to_string().contains("the same rank"), "{error}");
    let error = SharedMemory::open(1, 0, &Options { ring_size: 100, ..Options::default() }).err().unwrap();
    assert!(error.to_string().contains("100 bytes"), "{error}");
}

#[test]
fn direct_copy_needs_both_ends_to_allow_it() {
    for (ours, theirs) in [(true, true), (true, false), (false, true)] {
        let job = fastrand::u64(..);
        let open = |rank, direct_copy| SharedMemory::open(job, rank, &Options { direct_copy, ..Options::default() });
        let (mut a, mut b) = (open(0, ours).unwrap(), open(1, theirs).unwrap());
        post(&mut b, 0, b"offer");
        take(&mut a, 1);
        assert_eq!(a.get(1, b"text".as_ptr() as u64, &mut [0; 4]), ours && theirs);
    }
}

#[test]
fn a_process_that_is_no_longer_the_peer_is_not_written_to() {
    let [a, mut b] = connected();
    let mut target = [0_u8; 4];
    let address = target.as_mut_ptr() as u64;
    assert!(!b.put(0, 8, b"wild") && !b.get(0, u64::MAX, &mut [0; 4]));
    assert!(b.put(0, address, b"ours"));
    // The pid lives on without the medium, as after reuse, and no sweep has noticed yet.
    drop(a);
    assert!(!b.put(0, address, b"late") && !b.get(0, address, &mut [0; 4]));
    assert_eq!(std::hint::black_box(&mut target), b"ours");
}
