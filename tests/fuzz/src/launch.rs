//! What launchers, host files and ranks say.

use std::collections::HashMap;
use std::time::Duration;

use bytes::BytesMut;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::codec::{Decoder, Encoder};
use twinrail::launch::protocol::{Codec, MAX_FRAME, Notice, Request, VERSION};
use twinrail::launch::{Action, Coordinator, Environment, PmiLine, variable};
use twinrail_cli::run::hosts;
use twinrail_cli::run::wire::{News, Order, Report, Stream};

use crate::{Target, texts};

pub const HOSTS: Target = Target {
    name: "hosts",
    run: |input| {
        let text = String::from_utf8_lossy(input);
        for entry in [hosts::parse_file(&text), hosts::parse_list(&text)].into_iter().flatten().flatten() {
            assert!(entry.name.starts_with(|c| c != '-'), "ssh would take it for an option");
            assert!(entry.name.chars().all(|c| c.is_ascii_alphanumeric() || "-._@:".contains(c)));
            assert!(entry.max_slots.is_none_or(|max| entry.slots <= max));
        }
    },
    seeds: || texts(&["\u{feff}a slots=4 max_slots=8 # x\r\nme@b:2\n", "[fd00::1]:4,::1,c user=me"]),
};

/// Lines of `NAME=VALUE`.
pub const ENVIRONMENT: Target = Target {
    name: "environment",
    run: |input| {
        let text = String::from_utf8_lossy(input);
        let mut variables: HashMap<_, _> = text.lines().filter_map(|line| line.split_once('=')).collect();
        // A fuzzer must not choose files to open.
        variables.remove(variable::JOB_KEY_FILE);
        if let Ok(None) = Environment(&|name| variables.get(name).map(Into::into)).launcher() {
            let is_set = |name| variables.get(name).is_some_and(|value| !value.is_empty());
            let is_rank = ["SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_FD", variable::RANK].into_iter().any(is_set);
            assert!(!is_rank || is_set(variable::LAUNCHER), "a rank would run on its own");
        }
    },
    seeds: || {
        texts(&[
            "PMI_FD=5\nPMI_RANK=1\nPMI_SIZE=2\nMPI_LOCALNRANKS=2",
            "SLURM_PROCID=1\nSLURM_NTASKS=4\nTWINRAIL_MEET=node0:7700\nTWINRAIL_JOB_KEY=0123456789abcdef",
            "RANK=0\nWORLD_SIZE=2\nTWINRAIL_MEET=[fd00::1]:1\nTWINRAIL_JOB_KEY=0123456789abcdef",
            "TWINRAIL_LAUNCHER=none\nTWINRAIL_RANK=0\nTWINRAIL_SIZE=1\nOMPI_COMM_WORLD_RANK=0",
        ])
    },
};

pub const PMI_LINE: Target = Target {
    name: "pmi-line",
    run: |input| {
        let line = PmiLine(String::from_utf8_lossy(input).into());
        if let Some(value) = line.field("value") {
            assert!(line.0.contains(&format!("value={value}")) && !value.contains(' '));
        }
        assert!(!line.confirms("get_result") || matches!(line.field("rc"), None | Some("0")));
    },
    seeds: || texts(&["cmd=get_result rc=0 msg=success value=00ff.", "rc=-1 cmd=get_result"]),
};

/// A stream of requests, which three ranks make in turn, or of notices.
pub const RANK_PROTOCOL: Target = Target {
    name: "rank-protocol",
    run: |input| {
        const SIZE: usize = 3;
        decode::<Notice>(input);
        let (mut coordinator, mut finished) = (Coordinator::new(SIZE, true, true), [false; SIZE]);
        for (request, rank) in decode::<Request>(input).into_iter().zip((0..SIZE).cycle()) {
            assert!(request.admit(SIZE, |_| false).ok().is_none_or(|rank| rank < SIZE));
            coordinator.handle(rank, request);
            while let Some(action) = coordinator.next_action() {
                if let Action::Tell(rank, Notice::Finished) = action {
                    assert!(!std::mem::replace(&mut finished[rank], true), "a job finishes once");
                }
            }
        }
    },
    seeds: || {
        let hello = (0..3).map(|rank| Request::Hello { version: VERSION, rank, size: 3 });
        let start: Vec<_> = hello.chain(vec![Request::Publish(vec![1, 2]); 3]).collect();
        let fail = Request::Fail { code: 3, message: "no".into(), abort: false };
        let rough = vec![
            Request::Lookup(1),
            Request::Silent(0, "did not answer".into()),
            fail,
            Request::GiveUp(Duration::from_secs(1)),
        ];
        vec![encode([start.clone(), vec![Request::Finish; 3]].concat()), encode([start, rough].concat())]
    },
};

pub const AGENT_PROTOCOL: Target = Target {
    name: "agent-protocol",
    run: |input| {
        decode::<Order>(input);
        decode::<Report>(input);
    },
    seeds: || {
        let news = [News::Output(Stream::Err, b"hi".into()), News::Exited { code: 1, cause: "exited".into() }];
        vec![
            encode([Order::Tell(1, Notice::Card(2, vec![3])), Order::Input(b"hi".into()), Order::Signal(2)]),
            encode(news.map(|news| Report::Rank(1, news))),
        ]
    },
};

fn encode(messages: impl IntoIterator<Item: Serialize>) -> Vec<u8> {
    let mut bytes = BytesMut::new();
    messages.into_iter().for_each(|message| Codec::<()>::new(MAX_FRAME).encode(message, &mut bytes).unwrap());
    bytes.into()
}

/// The messages at the start of `input`, having checked that what is read can be written and read again.
fn decode<T: Serialize + DeserializeOwned>(input: &[u8]) -> Vec<T> {
    let read = |bytes: &[u8]| {
        let (mut codec, mut bytes) = (Codec::<T>::new(MAX_FRAME), BytesMut::from(bytes));
        std::iter::from_fn(|| codec.decode(&mut bytes).ok()?).collect::<Vec<_>>()
    };
    let messages = read(input);
    let written = encode(&messages);
    assert_eq!(encode(read(&written)), written);
    messages
}
