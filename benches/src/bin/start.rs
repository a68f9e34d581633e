//! The least job that needs every rank: start, one all-reduce, finish. It is timed from outside.

use twinrail::{Comm, op};

fn main() -> anyhow::Result<()> {
    twinrail::run(|world: Comm| async move {
        let total = world.all_reduce(vec![1_usize], op::Sum).await?;
        anyhow::ensure!(total == [world.size()], "{} ranks counted themselves as {total:?}", world.size());
        Ok(())
    })
}
