//! Barrier: a sweep with nothing on it.

use super::engine::Signature;
use crate::{Comm, Request};
use twinrail_actors::Call;

impl Comm {
    /// Completes once every rank has called it.
    #[track_caller]
    pub fn barrier(&self) -> Request<()> {
        self.collective(
            Call::here("barrier"),
            Signature::new("barrier"),
            |run| async move { run.agree().await.map(drop) },
        )
    }
}
