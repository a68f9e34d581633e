//! Putting the ranks on one clock, from the one thing that is certain: a message arrives after it was sent.
//!
//! [`offsets`] removes the difference between the hosts' clocks. What remains, chiefly drift, [`Corrections`] removes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::FxHashMap;

/// A message's way from one clock to another: each end is a clock's number and its reading.
#[derive(Clone, Copy, Debug)]
pub(super) struct Passage {
    pub sent: (u32, i64),
    pub arrived: (u32, i64),
}

/// What to add to each of `count` clocks.
///
/// The quickest message each way bounds the difference between two clocks. If it may be zero, the clocks are believed;
/// if not, it is taken to lie midway. Clocks are joined by the pairs with the narrowest bounds.
pub(super) fn offsets(count: usize, passages: impl Iterator<Item = Passage>) -> Vec<i64> {
    let mut quickest = FxHashMap::<(u32, u32), i64>::default();
    for Passage { sent, arrived } in passages.filter(|it| it.sent.0 != it.arrived.0) {
        let delay = arrived.1 - sent.1;
        quickest.entry((sent.0, arrived.0)).and_modify(|least| *least = delay.min(*least)).or_insert(delay);
    }
    let mut neighbours = vec![Vec::new(); count];
    for (&(from, to), &there) in &quickest {
        let (width, step) = match quickest.get(&(to, from)) {
            Some(&back) if there >= 0 && back >= 0 => (there + back, 0),
            Some(&back) => (there + back, (back - there) / 2),
            None => (i64::MAX, (-there).max(0)),
        };
        neighbours[from as usize].push((width, to, step));
        neighbours[to as usize].push((width, from, -step));
    }
    let mut offsets = vec![None; count];
    for root in 0..count as u32 {
        let mut frontier = BinaryHeap::from([Reverse((0, root, 0_i64))]);
        while let Some(Reverse((_, clock, offset))) = frontier.pop() {
            if offsets[clock as usize].is_none() {
                offsets[clock as usize] = Some(offset);
                let next =
                    |&(width, other, step): &(i64, u32, i64)| Reverse((width, other, offset.saturating_add(step)));
                frontier.extend(neighbours[clock as usize].iter().map(next));
            }
        }
    }
    offsets.into_iter().flatten().collect()
}

/// For each clock, the readings from which on it is put forward, and by how much in all.
#[derive(Default)]
pub(super) struct Corrections(FxHashMap<u32, Vec<(i64, i64)>>);

impl Corrections {
    /// Puts a clock forward whenever a message would otherwise arrive before it was sent.
    pub fn new(passages: &[Passage]) -> Self {
        let mut corrections = Self::default();
        if passages.iter().all(|it| it.sent.1 < it.arrived.1) {
            return corrections;
        }
        // Each clock's sends and arrivals, latest first.
        let mut agendas = BTreeMap::<u32, Vec<(i64, bool, usize)>>::new();
        for (index, Passage { sent, arrived }) in passages.iter().enumerate() {
            agendas.entry(sent.0).or_default().push((sent.1, false, index));
            agendas.entry(arrived.0).or_default().push((arrived.1, true, index));
        }
        agendas.values_mut().for_each(|agenda| agenda.sort_unstable_by_key(|&event| Reverse(event)));
        // A clock runs until it needs a send that has no corrected time yet, and that send makes it runnable again.
        let (mut sent_at, mut needed) = (vec![None; passages.len()], vec![false; passages.len()]);
        let mut runnable: Vec<u32> = agendas.keys().copied().collect();
        while let Some(clock) = runnable.pop() {
            let (agenda, steps) = (agendas.entry(clock).or_default(), corrections.0.entry(clock).or_default());
            while let Some(&(time, is_arrival, index)) = agenda.last() {
                let corrected = time + steps.last().map_or(0, |&(_, shift)| shift);
                match sent_at[index] {
                    _ if !is_arrival => {
                        sent_at[index] = Some(corrected);
                        runnable.extend(needed[index].then_some(passages[index].arrived.0));
                    }
                    Some(sent) if sent >= corrected => steps.push((time, (sent + 1 - time).min(i64::MAX / 4))),
                    Some(_) => {}
                    None => {
                        needed[index] = true;
                        break;
                    }
                }
                agenda.pop();
            }
        }
        corrections
    }

    pub fn apply(&self, clock: u32, time: i64) -> i64 {
        let steps = self.0.get(&clock).map_or(&[][..], Vec::as_slice);
        time + steps[..steps.partition_point(|&(from, _)| from <= time)].last().map_or(0, |&(_, shift)| shift)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Random traffic with 5 to 50 µs of latency among clocks that are off by `skews` and run fast by `drifts` ppm.
    fn traffic(seed: u64, skews: &[i64], drifts: &[i64]) -> Vec<Passage> {
        let mut random = fastrand::Rng::with_seed(seed);
        let read = |clock: usize, time: i64| (clock as u32, time + skews[clock] + time * drifts[clock] / 1_000_000);
        let passage = |index: i64| {
            let (from, to, time) = (random.usize(..skews.len()), random.usize(..skews.len()), index * 10_000_000);
            Passage { sent: read(from, time), arrived: read(to, time + random.i64(5_000..50_000)) }
        };
        (0..2000).map(passage).collect()
    }

    #[test]
    fn a_skew_is_found_to_within_the_latency() {
        let skews = [0, 50_000_000, -50_000_000, 3_600_000_000_000];
        for seed in 0..20 {
            let offsets = offsets(4, traffic(seed, &skews, &[0; 4]).into_iter());
            assert!(offsets.iter().zip(skews).all(|(offset, skew)| (offset + skew).abs() < 5_000), "{offsets:?}");
        }
    }

    #[test]
    fn clocks_that_agree_are_left_alone() {
        assert_eq!(offsets(3, traffic(1, &[0; 3], &[0; 3]).into_iter()), [0; 3]);
    }

    #[test]
    fn traffic_in_one_direction_moves_a_clock_no_further_than_it_must() {
        let passage = Passage { sent: (1, 900), arrived: (0, 100) };
        assert_eq!(offsets(2, [passage].into_iter()), [0, -800]);
    }

    #[test]
    fn no_message_arrives_before_it_is_sent_however_clocks_drift() {
        for seed in 0..20 {
            let passages = traffic(seed, &[0; 4], &[0, 100, -100, 30]);
            assert!(passages.iter().any(|it| it.arrived.1 < it.sent.1));
            let corrections = Corrections::new(&passages);
            for Passage { sent, arrived } in passages {
                let (from, to) = (corrections.apply(sent.0, sent.1), corrections.apply(arrived.0, arrived.1));
                assert!(from < to, "seed {seed}");
                // No clock is pushed past the fastest, which gains 200 ppm on the slowest over 20 s.
                assert!(to - arrived.1 <= 4_000_000, "seed {seed}");
            }
        }
    }
}
