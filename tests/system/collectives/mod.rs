//! Collectives and communicators.

mod communicators;
mod disagreement;
mod processes;
mod results;
mod simulated;

use twinrail::{Comm, Result};

/// Runs `size` ranks as tasks, and gives what each returned.
async fn ranks<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
    size: usize,
    program: impl FnOnce(Comm) -> F + Clone + Send + 'static,
) -> Vec<T> {
    twinrail::spawn(size, program).await.unwrap_or_else(|error| panic!("with {size} ranks: {error}"))
}
