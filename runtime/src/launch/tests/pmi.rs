//! Against a strict PMI-1 server. tests/launchers has the real ones.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::Barrier;

use super::super::link::Patience;
use super::super::noise::JobKey;
use super::super::{PmiLine, Session, pmi};
use super::*;

struct Server {
    barrier: Barrier,
    values: Mutex<HashMap<String, String>>,
    requests: Mutex<Vec<String>>,
}

impl Server {
    /// It answers version 1.2, takes only short values, and writes its fields in its own order, with extra ones.
    /// Like Slurm's, it takes whatever one read gives it for one request.
    async fn serve(self: Arc<Self>, mut socket: UnixStream) {
        let (mut buffer, mut unshared) = ([0; 1024], Vec::new());
        while let Ok(len @ 1..) = socket.read(&mut buffer).await {
            let line = PmiLine(String::from_utf8(buffer[..len].into()).unwrap());
            assert_eq!(line.0.find('\n'), Some(len - 1), "not one request: {line:?}");
            self.requests.lock().push(line.0.clone());
            let field = |name| line.field(name).unwrap().to_owned();
            let reply: String = match &*field("cmd") {
                "init" => "rc=0 pmi_subversion=2 pmi_version=1 cmd=response_to_init".into(),
                "get_maxes" => "cmd=maxes vallen_max=100 keylen_max=64 kvsname_max=256".into(),
                "get_my_kvsname" => "kvsname=job cmd=my_kvsname".into(),
                "put" => {
                    assert!(field("key").len() < 64 && field("value").len() < 100);
                    unshared.push((field("key"), field("value")));
                    "cmd=put_result rc=0 msg=success".into()
                }
                "get" => format!("cmd=get_result value={} found=TRUE rc=0", self.values.lock()[&field("key")]),
                "barrier_in" => {
                    self.values.lock().extend(unshared.drain(..));
                    self.barrier.wait().await;
                    "cmd=barrier_out".into()
                }
                "finalize" => "cmd=finalize_ack".into(),
                _ => continue,
            };
            _ = socket.write_all(format!("{reply}\n").as_bytes()).await;
        }
    }

    fn heard(&self, part: &str) -> bool {
        self.requests.lock().iter().any(|request| request.contains(part))
    }
}

async fn launch(keys: &[JobKey]) -> (Arc<Server>, Vec<Result<Session, LaunchError>>) {
    let (values, requests) = Default::default();
    let server = Arc::new(Server { barrier: Barrier::new(keys.len()), values, requests });
    let sessions = keys.iter().enumerate().map(|(rank, key)| {
        let (near, far) = UnixStream::pair().unwrap();
        tokio::spawn(server.clone().serve(far));
        Session::open(pmi::translate(near, key.clone(), true, None), rank, keys.len(), Patience::new(PATIENT), false)
    });
    let sessions = join_all(sessions).await;
    (server, sessions)
}

#[tokio::test]
async fn long_cards_are_fetched_on_first_use_and_the_key_is_never_stored() {
    let (server, sessions) = launch(&vec![JobKey::default(); 3]).await;
    let sessions: Vec<_> = sessions.into_iter().map(Result::unwrap).collect();
    let card = |rank: usize| vec![rank as u8; 1000 * rank];
    let published = join_all(sessions.iter().enumerate().map(|(rank, session)| session.publish(card(rank)))).await;
    assert!(published.iter().all(Result::is_ok));
    assert_eq!(sessions[0].lookup(2).await.unwrap(), card(2));
    assert_eq!(sessions[2].lookup(0).await.unwrap(), card(0));
    let key = sessions[0].membership().key;
    assert!(sessions[2].membership().key == key && !server.heard(&hex::encode(&key[..8])));
    // This server answers a request that is made during a barrier only after it.
    let (finished, late) = tokio::join!(biased; join_all(sessions.iter().map(Session::finish)), sessions[1].lookup(2));
    assert!(finished.iter().all(Result::is_ok) && late.unwrap() == card(2));
    assert!(!server.heard("cmd=get kvsname=job key=twinrail-card-1"));
}

#[tokio::test]
async fn a_rank_with_another_key_is_told_so() {
    let (_, mut sessions) = launch(&[JobKey::new(b"one"), JobKey::new(b"another")]).await;
    assert_error(sessions.remove(1), "different key");
}

#[tokio::test]
async fn a_failure_asks_the_launcher_to_abort() {
    let (server, sessions) = launch(&[JobKey::default()]).await;
    sessions[0].as_ref().unwrap().fail(7, "as this test wants".into(), false).await;
    while !server.heard("cmd=abort") {
        tokio::task::yield_now().await;
    }
    assert!(server.heard("cmd=abort exitcode=7"));
}
