//! Traces, their parts, and log filters.

use std::fs;
use std::sync::OnceLock;

use twinrail::simulation::Fault;
use twinrail::trace::{LogFilter, Trace, list_parts, parts_directory};
use twinrail::{Comm, Job, Settings};

use crate::{Target, texts};

/// A part is mostly padding, so an input holds its pages without that, and with this between them.
const PAGE_BREAK: u8 = 0xfe;
const PAGE: usize = 4096;

pub const FILE: Target = Target {
    name: "trace",
    run: |input| Trace::parse(input).iter().for_each(examine),
    seeds: || {
        // The drawing is most of a file, and is only checked for being JSON.
        let file = String::from_utf8(written(&Trace::merge(&[recorded()]).unwrap())).unwrap();
        let (first_event, data) = (file.find(",\n").unwrap(), file.rfind("\n]").unwrap());
        vec![[&file[..first_event], &file[data..]].concat().into()]
    },
};

pub const PARTS: Target = Target {
    name: "trace-parts",
    run: |input| {
        let mut parts: Vec<Vec<u8>> = Vec::new();
        for page in input.split(|&byte| byte == PAGE_BREAK).take(64) {
            let (part, padding) = match parts.last_mut() {
                Some(part) if !page.starts_with(b"{\"") => (part, 0),
                _ => (parts.push_mut(Vec::new()), b' '),
            };
            part.extend(page);
            part.resize(part.len().next_multiple_of(PAGE), padding);
        }
        Trace::merge(&parts).iter().for_each(examine);
    },
    seeds: || {
        let trim =
            |page: &'static [u8]| page.iter().rposition(|byte| !b"\0 \n".contains(byte)).map(|last| &page[..=last]);
        let mut pages: Vec<Vec<u8>> = recorded().chunks(PAGE).filter_map(trim).map(Vec::from).collect();
        pages.iter_mut().flatten().for_each(|byte| *byte -= u8::from(*byte == PAGE_BREAK));
        vec![pages.join(&PAGE_BREAK)]
    },
};

pub const LOG_FILTER: Target = Target {
    name: "log-filter",
    run: |input| _ = String::from_utf8_lossy(input).parse::<LogFilter>(),
    seeds: || texts(&["debug,my_crate::solver=trace", "rank=0-7, rank=9, actor=Endpoint"]),
};

fn written(trace: &Trace) -> Vec<u8> {
    let mut file = Vec::new();
    trace.write(&mut file).unwrap();
    file
}

fn examine(trace: &Trace) {
    assert_eq!(Trace::parse(&written(trace)).as_ref(), Ok(trace), "what is written reads back");
    twinrail_cli::trace::examine(trace).unwrap();
}

/// The part of a short job with some loss, as it stands when rank 0 is about to finish.
fn recorded() -> &'static [u8] {
    static PART: OnceLock<Vec<u8>> = OnceLock::new();
    PART.get_or_init(|| {
        let (directory, mut settings) = (tempfile::tempdir().unwrap(), Settings::default());
        let file = settings.trace.insert(directory.path().join("trace.json")).clone();
        let job = Job::builder().ranks(2).settings(settings).seed(1).rails(1).fault(Fault::corruption(0.2));
        let report = job.run(|world: Comm| async move {
            world.barrier().await?;
            world.send(1 - world.rank(), 7, vec![0_u8]).await?;
            world.recv::<u8>(1 - world.rank(), 7).await?;
            Ok::<_, twinrail::Error>(fs::read(&list_parts(&parts_directory(&file)).unwrap()[0]).unwrap())
        });
        report.into_result().unwrap().swap_remove(0)
    })
}
