use std::net::{Ipv4Addr, SocketAddr};

use futures::future::join_all;
use socket2::{Domain, Socket, Type};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::super::Session;
use super::super::protocol::Notice;
use super::*;

/// A job on a loopback port, which a socket that never listens keeps from other tests.
struct Job {
    size: usize,
    address: SocketAddr,
    _reservation: Socket,
}

impl Job {
    fn of(size: usize) -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_reuse_address(true).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        Self { size, address: socket.local_addr().unwrap().as_socket().unwrap(), _reservation: socket }
    }

    async fn connect(&self, rank: usize, variables: &str, patience: Duration) -> Result<Session, LaunchError> {
        let Self { size, address, .. } = self;
        let variables = format!("{variables} TWINRAIL_RANK={rank} TWINRAIL_SIZE={size} TWINRAIL_MEET={address}");
        detect_in(&variables)?.unwrap().connect(patience).await
    }

    async fn join(&self, rank: usize, variables: &str) -> Session {
        let session = self.connect(rank, variables, PATIENT).await.unwrap();
        session.publish(vec![rank as u8; 3]).await.unwrap();
        session
    }

    async fn all(&self) -> Vec<Session> {
        join_all((0..self.size).map(|rank| self.join(rank, KEY))).await
    }
}

#[tokio::test]
async fn ranks_meet_though_rank_zero_comes_last() {
    for variables in [KEY.to_owned(), format!("{KEY} TWINRAIL_LOCAL_SIZE=4")] {
        let job = Job::of(4);
        let join = async |rank| {
            sleep(Duration::from_millis(if rank == 0 { 100 } else { 0 })).await;
            job.join(rank, &variables).await
        };
        let sessions = join_all((0..4).map(join)).await;
        let secrets = |session: &Session| (session.membership().token, session.membership().key);
        assert!(sessions.iter().all(|session| secrets(session) == secrets(&sessions[0])));
        assert_eq!(sessions[1].lookup(3).await.unwrap(), [3; 3]);
        assert!(join_all(sessions.iter().map(Session::finish)).await.iter().all(Result::is_ok));
    }
}

#[tokio::test]
async fn every_rank_learns_who_never_came() {
    let job = Job::of(4);
    let (first, second) = (job.connect(0, KEY, PATIENT).await.unwrap(), job.connect(1, KEY, PATIENT).await.unwrap());
    let hasty = job.connect(2, KEY, Duration::from_secs(1)).await.unwrap();
    for outcome in join_all([first, second, hasty].iter().map(|session| session.publish(Vec::new()))).await {
        assert_error(outcome, "rank 3 of 4 did not join");
    }
    assert_error(Job::of(2).connect(1, KEY, Duration::from_millis(100)).await, "could not reach rank 0");
}

#[tokio::test]
async fn callers_that_do_not_belong_are_turned_away_and_harm_nobody() {
    let job = Job::of(2);
    let host = job.connect(0, KEY, PATIENT).await.unwrap();
    let _silent = TcpStream::connect(job.address).await.unwrap();
    TcpStream::connect(job.address).await.unwrap().write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
    assert_error(job.connect(1, "TWINRAIL_JOB_KEY=fedcba9876543210", PATIENT).await, "different keys");
    let (published, _guest) = tokio::join!(host.publish(Vec::new()), job.join(1, KEY));
    published.unwrap();
    assert_error(job.connect(1, KEY, PATIENT).await, "already joined");
}

#[tokio::test]
async fn everyone_hears_of_an_exit_or_an_abort() {
    let mut sessions = Job::of(4).all().await;
    drop(sessions.pop());
    for session in &sessions {
        assert!(matches!(session.news().await, Some(Notice::Exited { rank: 3, .. })));
    }
    sessions[1].fail(9, "enough".into(), true).await;
    for rank in [0, 2] {
        assert_eq!(sessions[rank].news().await, Some(Notice::Aborted { rank: 1, code: 9 }));
    }
}

#[tokio::test]
async fn the_loss_of_the_meeting_is_blamed_on_rank_zero() {
    let mut sessions = Job::of(2).all().await;
    drop(sessions.remove(0));
    assert!(matches!(sessions[0].news().await, Some(Notice::Exited { rank: 0, .. })));
    while sessions[0].news().await.is_some() {}
    assert_error(sessions[0].finish().await, "rank 0, where the ranks meet, went away");
}
