//! A fuzz target for every parser in Twinrail.
//!
//! A target takes any bytes, and panics if the parser does or if what it accepts breaks a promise. To add one, write the
//! function and list it in [`TARGETS`]. `cargo test` tries each on damaged copies of its seeds, and `tests/fuzz/run`
//! hands them to libFuzzer.

mod launch;
mod settings;
mod trace;
mod wire;

/// One parser under test.
pub struct Target {
    /// What `tests/fuzz/run` calls it.
    pub name: &'static str,
    /// Tries one input.
    pub run: fn(&[u8]),
    /// Valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// Every target.
pub const TARGETS: &[Target] = &[
    launch::AGENT_PROTOCOL,
    launch::ENVIRONMENT,
    launch::HOSTS,
    launch::PMI_LINE,
    launch::RANK_PROTOCOL,
    settings::RAILS,
    settings::VALUES,
    wire::FRAME,
    wire::HEADER,
    wire::PACKET,
    wire::SEAL,
    trace::FILE,
    trace::LOG_FILTER,
    trace::PARTS,
];

/// Seeds that are text.
fn texts(seeds: &[&str]) -> Vec<Vec<u8>> {
    seeds.iter().map(|seed| seed.as_bytes().into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_target_survives_damaged_seeds() {
        let mut random = fastrand::Rng::with_seed(1);
        for target in TARGETS {
            let seeds = (target.seeds)();
            seeds.iter().for_each(|seed| (target.run)(seed));
            for _ in 0..2000 {
                let (mut input, donor) = (random.choice(&seeds).unwrap().clone(), random.choice(&seeds).unwrap());
                for _ in 0..random.usize(1..4) {
                    let start = random.usize(..=input.len());
                    let end = (start + random.usize(..4)).min(input.len());
                    let patch = match random.u8(..3) {
                        0 => (start..end).map(|_| random.u8(..)).collect(),
                        1 => {
                            donor.iter().skip(random.usize(..=donor.len())).take(random.usize(..16)).copied().collect()
                        }
                        _ => Vec::new(),
                    };
                    input.splice(start..end, patch);
                }
                let outcome = std::panic::catch_unwind(|| (target.run)(&input));
                assert!(outcome.is_ok(), "{} failed on b\"{}\"", target.name, input.escape_ascii());
            }
        }
    }
}
