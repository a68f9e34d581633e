//! Runs the target named in `FUZZ_TARGET` under libFuzzer. With `FUZZ_SEEDS` instead, it writes each target's seeds to
//! a directory of that name under this one.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, process};

use twinrail_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
});

fn write_seeds(corpus: &Path) -> std::io::Result<()> {
    for target in TARGETS {
        let directory = corpus.join(target.name);
        fs::create_dir_all(&directory)?;
        for (index, seed) in (target.seeds)().iter().enumerate() {
            fs::write(directory.join(format!("seed-{index}")), seed)?;
        }
        println!("{}", target.name);
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(
    init: {
        if let Some(corpus) = env::var_os("FUZZ_SEEDS") {
            write_seeds(corpus.as_ref()).expect("the corpus can be written");
            process::exit(0);
        }
    },
    |input: &[u8]| (TARGET.run)(input)
);
