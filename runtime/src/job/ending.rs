//! How a rank leaves its job: drained, or at once.

use twinrail_actors::{Call, ErrorKind, Summary};

use crate::{Comm, Error, Request, Result};

impl Comm {
    /// Leaves the job. [`run`](crate::run) and [`spawn`](crate::spawn) do this when a rank returns.
    ///
    /// It waits for this rank's sends and collectives, fails its pending receives, warns of messages that it never
    /// received, and keeps answering until every other process has finished or failed. Later operations on any of the
    /// rank's communicators return [`ErrorKind::Finalized`].
    #[track_caller]
    pub fn finalize(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let (comm, call) = (self.clone(), Call::here("finalize"));
        async move {
            match comm.routines_end(call).await {
                Err(error) if *error.kind() == ErrorKind::Finalized => return Ok(()),
                other => other?,
            }
            Request::without_result(comm.post(call, |node| node.close(call))).await?;
            comm.observe_finish().await;
            comm.driver().hand_over();
            comm.driver().overseer.finish().await.map_err(|kind| comm.error(call, kind))?;
            comm.warn_of_unreceived();
            Ok(())
        }
    }

    fn warn_of_unreceived(&self) {
        let unreceived = self.with_node(|node| node.unreceived().clone());
        if unreceived.count > 0 {
            let describe = |it: &Summary| format!("{} bytes from rank {} with tag {}", it.len, it.source, it.tag);
            let (rank, first) =
                (self.driver().rank, unreceived.first.iter().map(describe).collect::<Vec<_>>().join(", "));
            twinrail_actors::log!(
                WARN,
                rank,
                "rank {rank} never received {} of its messages, starting with {first}",
                unreceived.count
            );
        }
    }

    /// Ends the whole job with this exit code, even with `--keep-going`.
    ///
    /// Under a launcher or [`run`](crate::run), the process exits. In a job that a test spawned or simulates, every
    /// operation of every rank fails instead, and this returns the error for the caller to return.
    #[track_caller]
    pub fn abort(&self, code: i32) -> Error {
        let rank = self.driver().rank;
        self.observe_end();
        self.driver().overseer.abort(rank, code);
        self.error(Call::here("abort"), ErrorKind::Aborted { rank, code })
    }
}
